/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <sennet/sennet.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The memory limit bounds tensors, and this bounds tables, so that a huge model is refused and not swapped.
 */
static inline void *allocate_modestly(size_t bytes, size_t alignment, void *user) {
  (void)user;
  void *block = NULL;
  return bytes < (16 << 20) && posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static inline void release_block(void *block, size_t bytes, size_t alignment, void *user) {
  (void)bytes;
  (void)alignment;
  (void)user;
  free(block);
}

static inline sn_runtime *fuzz_runtime(void) {
  static const sn_allocator allocator = {sizeof allocator, allocate_modestly, release_block};
  return sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 2, .workerless = true,
                                      .gemm = SN_GEMM_BUILTIN, .memory_limit = 4 << 20,
                                      .allocator = &allocator),
                           NULL);
}

#endif
