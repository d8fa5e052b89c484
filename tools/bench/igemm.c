/* Times quantised products on one thread, through the public ops, as shares of the peak that it measures
 * beside each.
 *
 *   igemm [MxKxN ...]
 *
 * The peak is the CPU's for sums of four products of bytes, with every operand in a register: one dot-product
 * instruction, or on x86 without VNNI the three that saturate for large codes. "uniform" weights fill their 8
 * bits evenly, and "normal" ones are spread as trained weights with one scale are. "4-bit" has blocks of 32,
 * and is timed with x rounded to 8 bits and with x as floats. SENNET_ISA picks the instruction set. */
#include "kernels/simd/integer_isa.h"
#include "memory/runtime.h"

#include <inttypes.h>
#include <math.h>
#include <sennet/sennet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PEAK_STEPS = 100000, CHAINS = 12, ROUNDS = 9, BLOCK = 32 };

/* The assembler repeats `step` for each of twelve sums, whose register is \\n. */
#define EACH_CHAIN(step) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr"
#ifdef __aarch64__
#define SUMS "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12"
#else
#define SUMS \
  "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12"
#endif
#define REPEAT(step) \
  for (int i = 0; i < PEAK_STEPS; i++) __asm__ volatile(EACH_CHAIN(step)::: SUMS)
#define DOT(r) "vpdpbusd %%" r "14, %%" r "15, %%" r "\\n"
#define PAIRS(r)                                                                                      \
  "vpmaddubsw %%" r "14, %%" r "15, %%" r "12; vpmaddwd %%" r "13, %%" r "12, %%" r "12; vpaddd %%" r \
  "12, %%" r "\\n, %%" r "\\n"

/* Returns the products in each step of a chain, or 0 for an instruction set that has no such peak. */
static int run_chains(int isa) {
  switch (isa) {
#if defined(__x86_64__)
  case SN__ISA_AVX2: REPEAT(PAIRS("ymm")); return 32;
  case SN__ISA_AVX512: REPEAT(PAIRS("zmm")); return 64;
  case SN__ISA_AVX_VNNI: REPEAT("%{vex%} " DOT("ymm")); return 32;
  case SN__ISA_AVX512_VNNI: REPEAT(DOT("zmm")); return 64;
#elif defined(__aarch64__)
  case SN__ISA_NEON_DOT: REPEAT(".arch_extension dotprod\nsdot v\\n\\().4s, v14.16b, v15.16b"); return 16;
#endif
  default: return 0;
  }
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* In products a second. */
static double measure_peak(const sn_runtime *runtime) {
  const double start = seconds(), products = run_chains(runtime->integer_isa);
  return products * CHAINS * PEAK_STEPS / (seconds() - start);
}

typedef enum kind { UNIFORM, NORMAL, FOUR_BIT_ROUNDED, FOUR_BIT_FLOATS, KINDS } kind;

typedef struct problem {
  int64_t m, k, n;
  kind kind;
  sn_tensor *x, *weights, *scales, *one;
} problem;

static int random_byte(void) {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return (int)(state >> 24) - 128;
}

/* A deviation of 24, so that the greatest of a million is about 127. */
static int normal_byte(void) {
  int sum = 0;
  for (int i = 0; i < 10; i++) sum += random_byte();
  return sum / 10;
}

static sn_tensor *random_constant(sn_scope *scope, sn_dtype dtype, sn_shape shape, int (*draw)(void)) {
  const int64_t count = sn_shape_count(shape);
  void *data = malloc((size_t)count * sn_dtype_size(dtype));
  for (int64_t i = 0; data && i < count; i++) {
    if (dtype == SN_F32)
      ((float *)data)[i] = (float)draw() / 100;
    else
      ((int8_t *)data)[i] = (int8_t)draw();
  }
  sn_tensor *constant = data ? sn_constant(scope, dtype, shape, data) : NULL;
  free(data);
  return constant;
}

static void prepare(sn_scope *scope, problem *p) {
  const int64_t blocks = (p->k + BLOCK - 1) / BLOCK;
  const bool is_int8 = p->kind <= NORMAL;
  p->x = random_constant(scope, is_int8 ? SN_U8 : SN_F32, SN_SHAPE(p->m, p->k), random_byte);
  p->weights = random_constant(scope, is_int8 ? SN_I8 : SN_U8,
                               is_int8 ? SN_SHAPE(p->k, p->n) : SN_SHAPE(p->n, blocks, BLOCK / 2),
                               p->kind == NORMAL ? normal_byte : random_byte);
  p->scales = random_constant(scope, SN_F32, SN_SHAPE(is_int8 ? p->n : p->n * blocks), random_byte);
  p->one = sn_constant(scope, SN_F32, SN_SCALAR, &(float){1});
}

static sn_status finish(sn_scope *scope) {
  sn_fence *done = sn_scope_end(scope);
  const sn_status status = sn_fence_wait(done, SN_FOREVER);
  sn_fence_release(done);
  return status;
}

/* In products a second, or 0 after an error. */
static double measure(sn_runtime *runtime, const problem *p) {
  const double products = (double)p->m * (double)p->k * (double)p->n;
  const int times = (int)fmin(ceil(1e8 / products), 100);
  const double start = seconds();
  for (int i = 0; i < times; i++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    if (p->kind <= NORMAL)
      sn_matmul_integer(scope, p->x, p->weights,
                        SN_OPTIONS(sn_matmul_integer_options, .a_scale = p->one, .b_scale = p->scales));
    else
      sn_dense_blocks(scope, p->x, p->weights, p->scales,
                      SN_OPTIONS(sn_dense_blocks_options, .quantise_x = p->kind == FOUR_BIT_ROUNDED));
    if (finish(scope) != SN_OK) return 0;
  }
  return products * times / (seconds() - start);
}

static bool report(sn_runtime *runtime, const char *sizes) {
  problem p = {0};
  char *rest;
  p.m = strtoll(sizes, &rest, 10);
  if (*rest == 'x') p.k = strtoll(rest + 1, &rest, 10);
  if (*rest == 'x') p.n = strtoll(rest + 1, &rest, 10);
  if (*rest || p.m < 1 || p.k < 1 || p.n < 1 || p.m > 1 << 20 || p.k > 1 << 20 || p.n > 1 << 20) return false;
  double best[KINDS] = {0}, peak = 0;
  for (p.kind = UNIFORM; p.kind < KINDS; p.kind++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    prepare(scope, &p);
    for (int round = 0; round < ROUNDS; round++) {
      best[p.kind] = fmax(best[p.kind], measure(runtime, &p));
      peak = fmax(peak, measure_peak(runtime));
    }
    finish(scope);
  }
  printf("%-16s %6.1f", sizes, peak * 1e-9);
  for (int i = 0; i < KINDS; i++)
    printf(" %8.1f %3.0f%%", best[i] * 1e-9, peak > 0 ? 100 * best[i] / peak : 0);
  printf("\n");
  return true;
}

int main(int argc, char **argv) {
  static const char *const usual[] = {"1024x1024x1024", "256x576x1536", "32x384x1536", "4x1024x1024",
                                      "1x384x384",      "1x4096x16384", NULL};
  sn_error error;
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1), &error);
  if (!runtime) {
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
  }
  printf("Billions of products a second on one thread, with %s%s\n%-16s %6s %13s %13s %13s %13s\n",
         runtime->isa_name, runtime->integer_isa == runtime->isa ? "" : "+dot", "MxKxN", "peak", "uniform",
         "normal", "4-bit, int8", "4-bit, f32");
  bool understood = true;
  for (const char *const *sizes = argc > 1 ? (const char *const *)argv + 1 : usual; understood && *sizes;
       sizes++)
    understood = report(runtime, *sizes);
  if (!understood) fprintf(stderr, "usage: igemm [MxKxN ...]\n");
  sn_runtime_destroy(runtime);
  return understood ? EXIT_SUCCESS : EXIT_FAILURE;
}
