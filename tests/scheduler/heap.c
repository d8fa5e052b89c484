/* The cache of small records. */
#include "allocator/heap.h"
#include "tests/support/test.h"

#include <pthread.h>

enum { BACKLOG = 50, BYTES = 200 };

TEST(a_backlog_does_not_keep_a_thread_from_the_record_that_it_just_freed) {
  sn__heap heap = {0};
  void *records[BACKLOG];
  ck_assert(sn__heap_init(&heap, &sn__default_allocator));
  for (int i = 0; i < BACKLOG; i++) records[i] = sn__alloc(&heap, BYTES);
  for (int i = 0; i < BACKLOG; i++) sn__free(records[i]);
  for (int i = 0; i < 2; i++) records[i] = sn__alloc(&heap, BYTES);
  for (int i = 0; i < BACKLOG; i++) {
    sn__free(records[i % 2]);
    ck_assert_ptr_eq(sn__alloc(&heap, BYTES), records[i % 2]);
  }
  ck_assert_uint_eq(heap.system_allocations, BACKLOG);
  for (int i = 0; i < 2; i++) sn__free(records[i]);
  sn__heap_destroy(&heap);
}

/* Returns NULL unless a record changed while this thread held it. */
static void *churn(void *heap) {
  enum { HELD = 7, STEPS = 20000 };
  static char overwritten;
  volatile uintptr_t *held[HELD] = {0};
  void *result = NULL;
  for (int step = 0; step < STEPS + HELD; step++) {
    volatile uintptr_t **place = &held[step % HELD];
    if (*place && **place != (uintptr_t)place) result = &overwritten;
    sn__free((void *)*place);
    *place = NULL;
    if (step < STEPS && step % 3 != 0) *(*place = sn__alloc(heap, BYTES)) = (uintptr_t)place;
  }
  return result;
}

TEST(threads_on_one_shelf_never_get_the_same_record) {
  sn__heap heap = {0};
  pthread_t threads[3];
  ck_assert(sn__heap_init(&heap, &sn__default_allocator));
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, churn, &heap);
  for (int i = 0; i < 3; i++) {
    void *result;
    pthread_join(threads[i], &result);
    ck_assert_ptr_null(result);
  }
  sn__heap_destroy(&heap);
}

/* Stands in for a thread that frees a record while a trim is under way. */
static void release_and_free_another(void *block, size_t bytes, size_t alignment, void *user) {
  void **another = user;
  sn__default_allocator.release(block, bytes, alignment, NULL);
  sn__free(*another);
  *another = NULL;
}

/* That thread may be taking the record again, which is safe only against those who hold the shelf's lock. */
TEST(a_trim_takes_no_record_after_it_has_let_go_of_the_shelf) {
  sn__heap heap = {0};
  void *records[4], *another = NULL;
  ck_assert(sn__heap_init(&heap, SN_OPTIONS(sn_allocator, .allocate = sn__default_allocator.allocate,
                                            .release = release_and_free_another, .user = (void *)&another)));
  for (int i = 0; i < 4; i++) records[i] = sn__alloc(&heap, BYTES);
  for (int i = 0; i < 4; i++) sn__free(records[i]);
  for (int i = 0; i < 2; i++) records[i] = sn__alloc(&heap, BYTES); /* which leaves two spare */
  another = records[0];
  sn__heap_trim(&heap);
  ck_assert_ptr_null(another);
  records[0] = sn__alloc(&heap, BYTES);
  ck_assert_uint_eq(heap.system_allocations, 4);
  for (int i = 0; i < 2; i++) sn__free(records[i]);
  sn__heap_destroy(&heap);
}
