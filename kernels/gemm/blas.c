#include "kernels/gemm/blas.h"
#include "memory/shape.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#define LIBRARY "libopenblas.so.0"

/* The values of cblas.h, which the build does not need. */
enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };
enum { SERIAL_BUILD = 0, PTHREAD_BUILD = 1, OPENMP_BUILD = 2 };

/* OpenBLAS has a fixed table of buffers, one for each concurrent caller. */
enum { MAX_CALLERS = 64 };

/* How long `exit` waits for callers. A tile takes milliseconds, but `exit` may come from a signal inside one.
 */
enum { EXIT_WAIT_MS = 2000 };

/* The threads that are opening OpenBLAS or inside it, and whether the process is exiting. */
static atomic_int inside;
static atomic_bool exiting;

/* Written once, by open_blas. */
static struct {
  bool usable, usable_for_f64;
  pid_t process;
  void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *,
                int);
  void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int, double,
                double *, int);
  /* Only in the OpenMP build, where each calling thread has a count of its own. */
  int (*get_openmp_threads)(void);
  void (*set_openmp_threads)(int);
  uv_sem_t callers;
} blas;

/* Each caller maps 128 MiB, and retries for ever if that is refused. How much of a limit will be left by then
 * cannot be known, so any limit rules OpenBLAS out. */
static bool mappings_are_limited(void) {
  struct rlimit space, data;
  return getrlimit(RLIMIT_AS, &space) || getrlimit(RLIMIT_DATA, &data) || space.rlim_cur != RLIM_INFINITY ||
         data.rlim_cur != RLIM_INFINITY;
}

static bool overcommit_is_off(void) {
  char mode = 0;
  int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool off = read(file, &mode, 1) == 1 && mode == '2';
  close(file);
  return off;
}

/* OpenBLAS keeps one count of threads and of processors for all its users. So this copy is loaded in a
 * namespace of its own, where neither it nor a copy of the host's can change the other. */
static void *load_private_copy(void) {
#ifdef LM_ID_NEWLM
  return dlmopen(LM_ID_NEWLM, LIBRARY, RTLD_NOW | RTLD_LOCAL);
#else
  return NULL;
#endif
}

/* On loading, OpenBLAS starts a spinning thread for every other CPU that the loading thread may run on. */
static void *load_without_threads(void) {
  cpu_set_t allowed, one;
  int cpu = sched_getcpu();
  if (cpu < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return NULL;
  CPU_ZERO(&one);
  CPU_SET((size_t)cpu, &one);
  if (sched_setaffinity(0, sizeof one, &one)) return NULL;
  void *library = load_private_copy();
  sched_setaffinity(0, sizeof allowed, &allowed);
  return library;
}

/* ISO C has no cast from an object pointer to a function pointer. */
static bool find(void *library, const char *name, void *function) {
  void *symbol = dlsym(library, name);
  memcpy(function, &symbol, sizeof symbol);
  return symbol;
}

/* On a CPU newer than itself, OpenBLAS falls back to SSE3 kernels. */
static bool misjudges_cpu(const char *core) {
#ifdef __x86_64__
  return strcmp(core, "Prescott") == 0 && __builtin_cpu_supports("avx");
#else
  (void)core;
  return false;
#endif
}

static bool runs_on_calling_thread(void *library) {
  int (*build)(void), (*threads)(void);
  if (!find(library, "openblas_get_parallel", &build) || !find(library, "openblas_get_num_threads", &threads))
    return false;
  switch (build()) {
  case PTHREAD_BUILD: return threads() == 1;
  case OPENMP_BUILD:
    return find(library, "omp_get_max_threads", &blas.get_openmp_threads) &&
           find(library, "omp_set_num_threads", &blas.set_openmp_threads);
  case SERIAL_BUILD: /* it has no locks, and gives wrong results when several threads call it */
  default: return false;
  }
}

bool sn__blas_has_wrong_f64(const char *config, const char *core) {
  return strstr(config, "OpenBLAS 0.3.20") && strcmp(core, "Cooperlake") == 0;
}

/* OpenBLAS's destructor unmaps the buffers of the threads that are inside it. This runs before that. A child
 * of `fork` has none of those threads. */
static void wait_for_callers(void) {
  atomic_store(&exiting, true);
  for (int ms = 0; ms < EXIT_WAIT_MS && getpid() == blas.process && atomic_load(&inside) > 0; ms++)
    uv_sleep(1);
}

static void open_blas(void) {
  blas.process = getpid();
  if (overcommit_is_off() || atexit(wait_for_callers) != 0) return;
  void *library = load_without_threads();
  const char *(*core)(void), *(*config)(void);
  blas.usable = library && runs_on_calling_thread(library) && find(library, "openblas_get_corename", &core) &&
                find(library, "openblas_get_config", &config) && !misjudges_cpu(core()) &&
                find(library, "cblas_sgemm", &blas.sgemm) && find(library, "cblas_dgemm", &blas.dgemm) &&
                uv_sem_init(&blas.callers, MAX_CALLERS) == 0;
  blas.usable_for_f64 = blas.usable && !sn__blas_has_wrong_f64(config(), core());
}

/* OpenBLAS's sizes are ints, and it prints a complaint about a stride that is shorter than its row. Returns 0
 * for one that it cannot take. The stride of a single row is never used. */
static int leading_dimension(int64_t rows, int64_t columns, int64_t stride) {
  if (rows == 1) stride = columns;
  return rows > 0 && rows <= INT_MAX && stride >= columns && stride <= INT_MAX && columns > 0 ? (int)stride
                                                                                              : 0;
}

static bool multiply(const sn__blas_task *task) {
  const int lda = leading_dimension(task->rows, task->depth, task->a_stride);
  const int ldb = task->transposed_b ? leading_dimension(task->columns, task->depth, task->b_stride)
                                     : leading_dimension(task->depth, task->columns, task->b_stride);
  const int ldc = leading_dimension(task->rows, task->columns, task->c_stride);
  if (!lda || !ldb || !ldc || mappings_are_limited()) return false;
  static uv_once_t once = UV_ONCE_INIT;
  uv_once(&once, open_blas);
  if (!(task->dtype == SN_F64 ? blas.usable_for_f64 : blas.usable)) return false;

  const int m = (int)task->rows, n = (int)task->columns, k = (int)task->depth,
            order = task->transposed_b ? TRANSPOSED : AS_IS;
  const int openmp_threads = blas.set_openmp_threads ? blas.get_openmp_threads() : 1;
  if (openmp_threads != 1) blas.set_openmp_threads(1);
  uv_sem_wait(&blas.callers);
  if (task->dtype == SN_F32)
    blas.sgemm(ROW_MAJOR, AS_IS, order, m, n, k, (float)task->alpha, task->a, lda, task->b, ldb,
               task->accumulates, task->c, ldc);
  else
    blas.dgemm(ROW_MAJOR, AS_IS, order, m, n, k, task->alpha, task->a, lda, task->b, ldb, task->accumulates,
               task->c, ldc);
  uv_sem_post(&blas.callers);
  if (openmp_threads != 1) blas.set_openmp_threads(openmp_threads);
  return true;
}

bool sn__blas_multiply(const sn__blas_task *task) {
  atomic_fetch_add(&inside, 1);
  const bool done = !atomic_load(&exiting) && multiply(task);
  atomic_fetch_sub(&inside, 1);
  return done;
}
