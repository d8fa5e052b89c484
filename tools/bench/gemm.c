/* Times f32 matrix products on one thread, as shares of the FMA peak that it measures beside each.
 *
 *   gemm [MxKxN ...]
 *
 * "packed" has B packed beforehand and in the cache, if it fits. "cold" takes each B from memory, as a large
 * model does. "unpacked" and "OpenBLAS" pack on each call. SENNET_ISA picks the instruction set. */
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/blas.h"
#include "memory/shape.h"
#include "tools/bench/peak.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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
  const sn__blas_task task = {SN_F32, p->m, p->n, p->k, p->a, p->b, p->c, p->k, p->n, p->n, .alpha = 1};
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
  enum { SPELL_NS = 300000, TOTAL_NS = 40000000, MIN_SPELLS = 5 };
  const int64_t calls = run == run_peak ? 1 : 1 + (int64_t)(1e6 / operations(p));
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

static float *filled(int64_t count) {
  float *data = aligned_alloc(64, (size_t)sn__round_up(count, 16) * sizeof(float));
  for (int64_t i = 0; data && i < count; i++) data[i] = (float)(i * 37 % 101) / 101 - 0.5f;
  return data;
}

static bool report(sn__isa isa, const char *shape) {
  enum { LONGEST = 1 << 20 };
  int64_t sizes[3];
  char *end = (char *)shape;
  for (int i = 0; i < 3; i++) {
    sizes[i] = strtoll(end + (i > 0), &end, 10);
    if (sizes[i] < 1 || sizes[i] > LONGEST || *end != (i < 2 ? 'x' : 0)) return false;
  }
  problem p = {isa, sizes[0], sizes[1], sizes[2], sn__gemm_layout_for(isa, sizes[1], sizes[2])};
  const int64_t count = sn__gemm_packed_count(&p.layout);
  p.copies = sn__ceil_div(COLD_FLOATS, count);
  p.a = filled(p.m * p.k);
  p.b = filled(p.k * p.n);
  p.c = filled(p.m * p.n);
  p.scratch = filled(sn__gemm_scratch_count(p.k, p.n));
  p.packed = aligned_alloc(64, (size_t)sn__round_up(p.copies * count, 16) * sizeof(float));
  const bool allocated = p.a && p.b && p.c && p.scratch && p.packed;
  if (allocated) {
    for (int64_t i = 0; i < p.copies; i++)
      sn__gemm_pack(&p.layout, p.packed + i * count, &(sn__gemm_source){p.b, p.n, 1, 0, p.k}, 0, p.n);
    const double before = measure(run_peak, &p);
    const double rates[] = {measure(run_packed, &p), measure(run_cold, &p), measure(run_unpacked, &p),
                            measure(run_blas, &p)};
    const double peak = fmax(before, measure(run_peak, &p));
    printf("%-16s %6.1f", shape, peak);
    for (size_t i = 0; i < sizeof rates / sizeof rates[0]; i++)
      printf(" %8.1f %3.0f%%", rates[i], 100 * rates[i] / peak);
    putchar('\n');
  }
  float *const all[] = {p.a, p.b, p.c, p.scratch, p.packed};
  for (size_t i = 0; i < sizeof all / sizeof all[0]; i++) free(all[i]);
  return allocated;
}

int main(int argc, char **argv) {
  static const char *const usual[] = {"1024x1024x1024", "2048x2048x2048", "128x384x1536", "128x1536x384",
                                      "3136x64x256",    "196x1024x256",   "49x2048x512",  "12544x16x96",
                                      "3136x144x24",    "32x243x512",     "33x16x16",     "8x1024x1024",
                                      "1x128x512",      "1x256x1024"};
  const char *const *shapes = argc > 1 ? (const char *const *)argv + 1 : usual;
  const int count = argc > 1 ? argc - 1 : (int)(sizeof usual / sizeof usual[0]);
  const sn__isa isa = choose_isa();
  printf("GFLOP/s on one thread, with %s\n%-16s %6s %13s %13s %13s %13s\n", sn__isa_name(isa), "MxKxN",
         "peak", "packed", "cold", "unpacked", "OpenBLAS");
  for (int i = 0; i < count; i++) {
    if (report(isa, shapes[i])) continue;
    fprintf(stderr, "gemm: \"%s\" is not a shape like 128x384x1536 that fits in memory\n", shapes[i]);
    return 2;
  }
  return 0;
}
