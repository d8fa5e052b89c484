/* When OpenBLAS is loaded, and when it is left alone. Each test has a process of its own, which starts
 * without it. */
#include "kernels/gemm/blas.h"
#include "tests/reference/linear.h"
#include "tests/support/test.h"

#include <dirent.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libopenblas.so.0"

static bool is_loaded(void) {
  FILE *maps = fopen("/proc/self/maps", "re");
  ck_assert_ptr_nonnull(maps);
  char line[512];
  bool found = false;
  while (!found && fgets(line, sizeof line, maps)) found = strstr(line, "libopenblas");
  fclose(maps);
  return found;
}

static int thread_count(void) {
  DIR *tasks = opendir("/proc/self/task");
  ck_assert_ptr_nonnull(tasks);
  int count = 0;
  for (const struct dirent *entry = readdir(tasks); entry; entry = readdir(tasks))
    count += entry->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static void multiply_on(sn_gemm gemm, sn_dtype dtype) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 2, .gemm = gemm));
  array a = array_random(dtype, SN_SHAPE(70, 65), -1, 1), b = array_random(dtype, SN_SHAPE(65, 66), -1, 1);
  expect_close(sn_matmul(test_scope(), put(a), put(b), NULL), reference_matmul(a, b, false, false, 1), 1e-5,
               1e-5);
}

/* Whether OpenBLAS took the product. */
static bool multiply_directly(int64_t c_stride) {
  const float a[] = {1, 2}, b = 3;
  float c[] = {0, 0};
  const bool done =
      sn__blas_multiply(&(sn__blas_task){SN_F32, 2, 1, 1, a, &b, c, 1, 1, c_stride, .alpha = 1});
  ck_assert(c[0] == (done ? 3 : 0) && c[1] == (done ? 6 : 0));
  return done;
}

TEST(openblas_is_loaded_only_for_a_product_that_wants_it) {
  multiply_on(SN_GEMM_AUTO, SN_F32);
  multiply_on(SN_GEMM_BUILTIN, SN_F64);
  ck_assert(!is_loaded());
  multiply_on(SN_GEMM_AUTO, SN_F64);
  const bool loaded = is_loaded();
  ck_assert(loaded || !multiply_directly(1)); /* it may not be installed */
}

TEST(loading_openblas_starts_no_thread_and_keeps_the_affinity) {
  cpu_set_t before, after;
  ck_assert_int_eq(sched_getaffinity(0, sizeof before, &before), 0);
  const int threads = thread_count();
  multiply_directly(1);
  ck_assert_int_eq(thread_count(), threads);
  ck_assert_int_eq(sched_getaffinity(0, sizeof after, &after), 0);
  ck_assert(CPU_EQUAL(&before, &after));
}

TEST(a_limit_on_address_space_rules_openblas_out) {
  struct rlimit limit;
  ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
  if (limit.rlim_cur == RLIM_INFINITY) limit.rlim_cur = (rlim_t)1 << 60; /* room even for a sanitizer */
  ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
  multiply_on(SN_GEMM_BLAS, SN_F32);
  multiply_on(SN_GEMM_BLAS, SN_F64);
  ck_assert(!is_loaded());
}

static sn_tensor *large_product(void) {
  test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1, .gemm = SN_GEMM_BLAS));
  array a = array_ramp(SN_F32, SN_SHAPE(150, 700));
  for (int64_t i = 0; i < a.count; i++) a.data[i] = 1 / (1 + a.data[i]);
  return sn_matmul(test_scope(), put(a), put(a), SN_OPTIONS(sn_matmul_options, .transpose_b = true));
}

TEST(the_host_s_own_openblas_neither_changes_ours_nor_is_changed) {
  const array before = get(large_product());
  const bool was_used = multiply_directly(1);
  void *library = dlopen(LIBRARY, RTLD_NOW);
  if (!library) return; /* it need not be installed */
  void (*set_threads)(int);
  int (*processors)(void);
  void *symbols[] = {dlsym(library, "openblas_set_num_threads"), dlsym(library, "openblas_get_num_procs")};
  memcpy(&set_threads, &symbols[0], sizeof set_threads);
  memcpy(&processors, &symbols[1], sizeof processors);
  cpu_set_t allowed;
  ck_assert_int_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (was_used) ck_assert_int_eq(processors(), CPU_COUNT(&allowed));
  set_threads(3);
  ck_assert(multiply_directly(1) == was_used);
  expect_equal(large_product(), before);
}

/* Exits as soon as the first of many products is done. */
static void exit_amid_products(void) {
  enum { SIDE = 300, PRODUCTS = 50 };
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 3, .gemm = SN_GEMM_BLAS), NULL);
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  sn_tensor *a = sn_expand(scope, sn_scalar(scope, SN_F64, 1), SN_SHAPE(SIDE, SIDE));
  sn_tensor *first = sn_matmul(scope, a, a, NULL);
  for (int i = 0; i < PRODUCTS; i++) sn_matmul(scope, first, a, NULL);
  get_bytes(first);
  exit(0);
}

TEST(the_process_may_exit_with_a_product_in_flight) {
  for (int round = 0; round < 20; round++) {
    fflush(NULL);
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) exit_amid_products();
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
  }
}

TEST(one_release_is_not_trusted_with_f64_on_one_core) {
  ck_assert(sn__blas_has_wrong_f64("OpenBLAS 0.3.20 NO_LAPACKE DYNAMIC_ARCH Cooperlake", "Cooperlake"));
  ck_assert(!sn__blas_has_wrong_f64("OpenBLAS 0.3.20 NO_LAPACKE DYNAMIC_ARCH Zen", "Zen"));
  ck_assert(!sn__blas_has_wrong_f64("OpenBLAS 0.3.21 NO_LAPACKE DYNAMIC_ARCH Cooperlake", "Cooperlake"));
}

TEST(strides_that_openblas_cannot_take_are_declined) {
  ck_assert(!multiply_directly(INT64_C(1) << 31));
  ck_assert(!multiply_directly(0));
}
