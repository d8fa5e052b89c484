/* Blocks that share huge pages. */
#include "scheduler/pages.h"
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
  sn__pages_give(pages, held->start, held->bytes);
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
    held[i].start = sn__pages_take(&pages, held[i].bytes);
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
  for (int i = 0; i < 3; i++) blocks[i] = sn__pages_take(&pages, BYTES);
  sn__pages_give(&pages, blocks[1], BYTES);
  char *larger = sn__pages_take(&pages, BYTES + 1);
  ck_assert_ptr_eq(larger, blocks[2] + BYTES);
  ck_assert_ptr_eq(sn__pages_take(&pages, BYTES), blocks[1]);
  for (int i = 0; i < 3; i++) sn__pages_give(&pages, blocks[i], BYTES);
  sn__pages_give(&pages, larger, BYTES + 1);
  sn__pages_trim(&pages);
  uv_mutex_destroy(&pages.lock);
}
