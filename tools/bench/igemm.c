/* Times quantised products on one thread, through the public ops, as shares of the peak that it measures
 * beside each.
 *
 *   igemm [MxKxN ...]
 *
 * The peak is the CPU's for sums of four products of bytes, with every operand in a register: one dot-product
 * instruction, or on x86 without VNNI the three that saturate for large codes. "Uniform" weights fill their 8
 * bits evenly, and "normal" ones are spread as trained weights with one scale are. "4-bit" has blocks of 32,
 * and is timed with x rounded to 8 bits and with x as floats. Each figure is the best of several rounds.
 * SENNET_ISA picks the instruction set. */
#include "kernels/simd/integer_isa.h"
#include "memory/runtime.h"
#include "tools/bench/bench.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

enum { PEAK_STEPS = 100000, CHAINS = 12, ROUNDS = 9, BLOCK = 32 };

/* A round repeats a small product until it is long enough for the clock. */
enum { ROUND_PRODUCTS = 100000000, MOST_REPEATS = 100 };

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

/* In products a nanosecond. */
static double measure_peak(const sn_runtime *runtime) {
  const uint64_t start = uv_hrtime();
  const double products = run_chains(runtime->integer_isa);
  return products * CHAINS * PEAK_STEPS / ns_since(start);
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
  void *data = allocate((size_t)count * sn_dtype_size(dtype));
  for (int64_t i = 0; i < count; i++) {
    if (dtype == SN_F32)
      ((float *)data)[i] = (float)draw() / 100;
    else
      ((int8_t *)data)[i] = (int8_t)draw();
  }
  sn_tensor *constant = sn_constant(scope, dtype, shape, data);
  free(data);
  return constant;
}

static bool is_8_bit(const problem *p) {
  return p->kind == UNIFORM || p->kind == NORMAL;
}

static void make_operands(sn_scope *scope, problem *p) {
  if (is_8_bit(p)) {
    p->x = random_constant(scope, SN_U8, SN_SHAPE(p->m, p->k), random_byte);
    p->weights =
        random_constant(scope, SN_I8, SN_SHAPE(p->k, p->n), p->kind == NORMAL ? normal_byte : random_byte);
    p->scales = random_constant(scope, SN_F32, SN_SHAPE(p->n), random_byte);
    p->one = sn_constant(scope, SN_F32, SN_SCALAR, &(float){1});
  } else {
    const int64_t blocks = (p->k + BLOCK - 1) / BLOCK;
    p->x = random_constant(scope, SN_F32, SN_SHAPE(p->m, p->k), random_byte);
    p->weights = random_constant(scope, SN_U8, SN_SHAPE(p->n, blocks, BLOCK / 2), random_byte);
    p->scales = random_constant(scope, SN_F32, SN_SHAPE(p->n * blocks), random_byte);
  }
}

/* In products a nanosecond. */
static double measure(sn_runtime *runtime, const problem *p) {
  const double products = (double)p->m * (double)p->k * (double)p->n;
  const int times = (int)fmin(ceil(ROUND_PRODUCTS / products), MOST_REPEATS);
  const uint64_t start = uv_hrtime();
  for (int i = 0; i < times; i++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    if (is_8_bit(p))
      sn_matmul_integer(scope, p->x, p->weights,
                        SN_OPTIONS(sn_matmul_integer_options, .a_scale = p->one, .b_scale = p->scales));
    else
      sn_dense_blocks(scope, p->x, p->weights, p->scales,
                      SN_OPTIONS(sn_dense_blocks_options, .quantise_x = p->kind == FOUR_BIT_ROUNDED));
    finish(scope);
  }
  return products * times / ns_since(start);
}

static void print_row(sn_runtime *runtime, product_shape shape) {
  problem p = {.m = shape.m, .k = shape.k, .n = shape.n};
  double best[KINDS] = {0}, peak = 0;
  for (p.kind = UNIFORM; p.kind < KINDS; p.kind++) {
    sn_scope *scope = sn_scope_begin(runtime, NULL);
    make_operands(scope, &p);
    for (int round = 0; round < ROUNDS; round++) {
      best[p.kind] = fmax(best[p.kind], measure(runtime, &p));
      peak = fmax(peak, measure_peak(runtime));
    }
    finish(scope);
  }
  printf("| %" PRId64 " × %" PRId64 " × %" PRId64 " | %.1f |", p.m, p.k, p.n, peak);
  for (int i = 0; i < KINDS; i++) {
    printf(" %.1f", best[i]);
    if (peak > 0) printf(" (%.0f%%)", 100 * best[i] / peak);
    printf(" |");
  }
  putchar('\n');
}

int main(int argc, char **argv) {
  static const product_shape usual[] = {{1024, 1024, 1024}, {256, 576, 1536}, {32, 384, 1536},
                                        {4, 1024, 1024},    {1, 384, 384},    {1, 4096, 16384}};
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = 1));
  print_machine(runtime, NULL);
  printf("Billions of products a second, %s dot-product instructions.\n\n",
         runtime->integer_isa == runtime->isa ? "without" : "with");
  print_head("M × K × N | Peak | Uniform | Normal | 4-bit, x in 8 bits | 4-bit, x in f32");
  for (int i = 1; i < argc; i++) print_row(runtime, parse_product_shape(argv[i]));
  for (size_t i = 0; argc == 1 && i < COUNT_OF(usual); i++) print_row(runtime, usual[i]);
  sn_runtime_destroy(runtime);
  return 0;
}
