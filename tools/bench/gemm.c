/* Times f32 matrix products on one thread, as shares of the FMA peak that it measures beside each.
 *
 *   gemm [MxKxN ...]
 *
 * "Packed" has B packed beforehand and in the cache, if it fits. "Cold" takes each B from memory, as a large
 * model does. "Unpacked" and "OpenBLAS" pack on each call. Each figure is the best of several spells.
 * SENNET_ISA picks the instruction set. */
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/blas.h"
#include "memory/runtime.h"
#include "memory/shape.h"
#include "tools/bench/bench.h"
#include "tools/bench/peak.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The copies of B together are larger than any cache. */
enum { COLD_FLOATS = 32 << 20 };

typedef struct problem {
  sn__isa isa;
  int64_t m, k, n;
  sn__gemm_layout layout;
  float *a, *b, *c, *scratch;
  float *packed; /* `copies` of B */
  int64_t copies, next_copy;
} problem;

/* Each contender runs once and returns its floating-point operations, or 0 if it cannot run. */

static double operations(const problem *p) {
  return 2 * (double)p->m * (double)p->k * (double)p->n;
}

static double run_peak(problem *p) {
  return peak_spell(p->isa);
}

static double run_copy(const problem *p, int64_t copy) {
  sn__gemm(&(sn__gemm_task){.layout = &p->layout,
                            .packed = p->packed + copy * sn__gemm_packed_count(&p->layout),
                            .a = {p->a, p->k},
                            .rows = p->m,
                            .end = p->n,
                            .c = p->c,
                            .c_stride = p->n});
  return operations(p);
}

static double run_packed(problem *p) {
  return run_copy(p, 0);
}

static double run_cold(problem *p) {
  return run_copy(p, p->next_copy++ % p->copies);
}

static double run_unpacked(problem *p) {
  sn__gemm_unpacked(&(sn__gemm_unpacked_task){.isa = p->isa,
                                              .rows = p->m,
                                              .columns = p->n,
                                              .depth = p->k,
                                              .a = p->a,
                                              .b = p->b,
                                              .a_stride = p->k,
                                              .depth_stride = p->n,
                                              .column_stride = 1,
                                              .c = p->c,
                                              .c_stride = p->n,
                                              .scratch = p->scratch});
  return operations(p);
}

static double run_blas(problem *p) {
  const sn__blas_task task = {.dtype = SN_F32,
                              .rows = p->m,
                              .columns = p->n,
                              .depth = p->k,
                              .a = p->a,
                              .b = p->b,
                              .c = p->c,
                              .a_stride = p->k,
                              .b_stride = p->n,
                              .c_stride = p->n,
                              .alpha = 1};
  return sn__blas_multiply(&task) ? operations(p) : 0;
}

/* The thread's own time, which stands still while another process has the core. */
static uint64_t thread_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* GFLOP/s in the best of several spells, each long enough for the clock. */
static double measure(double (*run)(problem *), problem *p) {
  enum { SPELL_NS = 300000, TOTAL_NS = 40000000, MIN_SPELLS = 5, OPERATIONS_PER_CLOCK_READ = 1000000 };
  const int64_t calls = run == run_peak ? 1 : 1 + (int64_t)(OPERATIONS_PER_CLOCK_READ / operations(p));
  double best = 0;
  const uint64_t begin = thread_ns();
  for (int spell = 0; spell < MIN_SPELLS || thread_ns() - begin < TOTAL_NS; spell++) {
    const uint64_t start = thread_ns();
    double done = 0;
    do {
      for (int64_t i = 0; i < calls; i++) done += run(p);
    } while (thread_ns() - start < SPELL_NS);
    best = fmax(best, done / (double)(thread_ns() - start));
  }
  return best;
}

static problem make_problem(sn__isa isa, product_shape shape) {
  problem p = {.isa = isa, .m = shape.m, .k = shape.k, .n = shape.n};
  p.layout = sn__gemm_layout_for(isa, p.k, p.n);
  p.a = patterned_floats(p.m * p.k);
  p.b = patterned_floats(p.k * p.n);
  p.c = patterned_floats(p.m * p.n);
  p.scratch = patterned_floats(sn__gemm_scratch_count(p.k, p.n));
  const int64_t count = sn__gemm_packed_count(&p.layout);
  p.copies = sn__ceil_div(COLD_FLOATS, count);
  p.packed = allocate((size_t)(p.copies * count) * sizeof(float));
  for (int64_t i = 0; i < p.copies; i++)
    sn__gemm_pack(&p.layout, p.packed + i * count, &(sn__gemm_source){p.b, p.n, 1, 0, p.k}, 0, p.n);
  return p;
}

static void free_problem(const problem *p) {
  float *const all[] = {p->a, p->b, p->c, p->scratch, p->packed};
  for (size_t i = 0; i < COUNT_OF(all); i++) free(all[i]);
}

static void print_row(sn__isa isa, product_shape shape) {
  problem p = make_problem(isa, shape);
  const double peak_before = measure(run_peak, &p);
  const double rates[] = {measure(run_packed, &p), measure(run_cold, &p), measure(run_unpacked, &p),
                          measure(run_blas, &p)};
  const double peak = fmax(peak_before, measure(run_peak, &p));
  printf("| %" PRId64 " × %" PRId64 " × %" PRId64 " | %.1f |", p.m, p.k, p.n, peak);
  for (size_t i = 0; i < COUNT_OF(rates); i++) {
    if (rates[i] > 0)
      printf(" %.0f%% |", 100 * rates[i] / peak);
    else
      printf(" – |");
  }
  putchar('\n');
  free_problem(&p);
}

/* Such as "OpenBLAS 0.3.21", or NULL. Sennet's copy is private, so this asks another. */
static const char *openblas_version(void) {
  static char name[32];
  char version[16];
  setenv("OPENBLAS_NUM_THREADS", "1", true); /* or it starts threads that spin */
  void *library = dlopen("libopenblas.so.0", RTLD_NOW);
  void *symbol = library ? dlsym(library, "openblas_get_config") : NULL;
  const char *(*config)(void);
  memcpy(&config, &symbol, sizeof symbol);
  if (!symbol || sscanf(config(), "OpenBLAS %15s", version) != 1) return NULL;
  snprintf(name, sizeof name, "OpenBLAS %s", version);
  return name;
}

int main(int argc, char **argv) {
  static const product_shape usual[] = {
      {1024, 1024, 1024}, {2048, 2048, 2048}, {128, 384, 1536}, {128, 1536, 384}, {3136, 64, 256},
      {196, 1024, 256},   {49, 2048, 512},    {12544, 16, 96},  {3136, 144, 24},  {32, 243, 512},
      {33, 16, 16},       {8, 1024, 1024},    {1, 128, 512},    {1, 256, 1024}};
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = 1, .workerless = true));
  print_machine(runtime, openblas_version());
  print_head("M × K × N | Peak, in GFLOP/s | Packed | Cold | Unpacked | OpenBLAS");
  for (int i = 1; i < argc; i++) print_row(runtime->isa, parse_product_shape(argv[i]));
  for (size_t i = 0; argc == 1 && i < COUNT_OF(usual); i++) print_row(runtime->isa, usual[i]);
  sn_runtime_destroy(runtime);
  return 0;
}
