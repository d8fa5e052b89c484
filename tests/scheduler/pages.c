/* Blocks that share huge pages. */
#include "allocator/pages.h"
#include "tests/support/test.h"

#include <string.h>

typedef struct block {
  unsigned char *start;
  size_t bytes;
} block;

static void check_and_give(sn__pages *pages, block *held, unsigned char mark) {
  if (!held->start) return;
  for (size_t at = 0; at < held->bytes; at += 1000)
    if (held->start[at] != mark) ck_abort_msg("a block was overwritten");
  ck_assert_int_eq(held->start[held->bytes - 1], mark);
  sn__pages_give(pages, held->start, held->bytes, (sn__lifetime)(mark % 2));
  held->start = NULL;
}

TEST(blocks_keep_their_contents_and_trimming_unmaps_the_last_region) {
  enum { HELD = 60, STEPS = 400 };
  sn__pages pages = {0};
  block held[HELD] = {0};
  ck_assert_int_eq(uv_mutex_init(&pages.lock), 0);
  for (int step = 0; step < STEPS; step++) {
    const int64_t i = random_int(0, HELD - 1);
    check_and_give(&pages, &held[i], (unsigned char)(i + 1));
    held[i].bytes = (size_t)random_int(SN__SMALLEST_PAGED, random_int(0, 2) ? 100000 : 5 << 20);
    held[i].start = sn__pages_take(&pages, held[i].bytes, (sn__lifetime)((i + 1) % 2));
    ck_assert(held[i].start && (uintptr_t)held[i].start % SN__CACHE_LINE == 0);
    memset(held[i].start, (int)i + 1, held[i].bytes);
  }
  for (int i = 0; i < HELD; i++) check_and_give(&pages, &held[i], (unsigned char)(i + 1));
  sn__pages_trim(&pages);
  ck_assert_ptr_null(pages.regions.first);
  uv_mutex_destroy(&pages.lock);
}

TEST(a_gap_is_filled_before_more_is_used) {
  enum { BYTES = 1 << 16 };
  sn__pages pages = {0};
  char *blocks[3];
  ck_assert_int_eq(uv_mutex_init(&pages.lock), 0);
  for (int i = 0; i < 3; i++) blocks[i] = sn__pages_take(&pages, BYTES, SN__PASSING);
  sn__pages_give(&pages, blocks[1], BYTES, SN__PASSING);
  char *larger = sn__pages_take(&pages, BYTES + 1, SN__PASSING);
  ck_assert_ptr_eq(larger, blocks[2] + BYTES);
  ck_assert_ptr_eq(sn__pages_take(&pages, BYTES, SN__PASSING), blocks[1]);
  for (int i = 0; i < 3; i++) sn__pages_give(&pages, blocks[i], BYTES, SN__PASSING);
  sn__pages_give(&pages, larger, BYTES + 1, SN__PASSING);
  sn__pages_trim(&pages);
  uv_mutex_destroy(&pages.lock);
}

TEST(free_neighbours_merge_and_serve_a_larger_block_with_no_new_page) {
  enum { BYTES = 3 << 20, COUNT = 4 };
  sn__pages pages = {0};
  char *blocks[COUNT];
  ck_assert_int_eq(uv_mutex_init(&pages.lock), 0);
  for (int i = 0; i < COUNT; i++) blocks[i] = sn__pages_take(&pages, BYTES, SN__PASSING);
  ck_assert_ptr_null(sn__pages_reuse(&pages, BYTES));
  for (int i = 0; i < COUNT; i++) sn__pages_give(&pages, blocks[i * 3 % COUNT], BYTES, SN__PASSING);
  ck_assert_uint_eq(pages.idle_bytes, (size_t)COUNT * BYTES);
  ck_assert_ptr_eq(sn__pages_reuse(&pages, (size_t)COUNT * BYTES), blocks[0]);
  sn__pages_give(&pages, blocks[0], (size_t)COUNT * BYTES, SN__PASSING);
  sn__pages_trim(&pages);
  ck_assert(pages.idle_bytes == 0 && !pages.regions.first);
  uv_mutex_destroy(&pages.lock);
}
