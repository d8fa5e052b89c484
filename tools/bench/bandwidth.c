/* Times memory-bound ops on large tensors, as a share of memcpy's bandwidth in the same run.
 *
 *   bandwidth [MEGABYTES [NAME]]
 *
 * It gives the range of each group of ops, or every op whose name contains NAME. One thread computes, as one
 * thread copies. An op's bytes are those of its large operands and its result, and memcpy's are those that it
 * reads and writes. Each figure is the best of several rounds. */
#include "tools/bench/bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

enum { COLUMNS = 768, USUAL_MEGABYTES = 64, ROUND_BYTES = 64 << 20, ROUNDS = 7 };

typedef enum group { ELEMENTWISE, BROADCAST, REDUCTION, CONVERSION, CHANNELS, MATRIX, GROUPS } group;

static const char *const titles[GROUPS] = {
    [ELEMENTWISE] = "Elementwise",
    [BROADCAST] = "The same with a broadcast operand",
    [REDUCTION] = "Reductions",
    [CONVERSION] = "Conversions",
    [CHANNELS] = "Transposing 3 channels",
    [MATRIX] = "Transposing a large matrix",
};

/* `x` and `y` are f32 matrices of COLUMNS columns. The others have that shape too. */
typedef struct operands {
  sn_tensor *x, *y, *mask, *bytes, *halves, *integers, *more_integers;
  float *source, *target; /* memcpy's */
  size_t count;           /* of the elements in each */
} operands;

static sn_tensor *channels_last(sn_scope *s, sn_tensor *x, int64_t channels) {
  return sn_reshape(s, x, SN_SHAPE(-1, channels));
}

static sn_tensor *ones(sn_scope *s, sn_shape shape) {
  return sn_fill(s, SN_F32, shape, 1);
}

static sn_tensor *scale_channels(sn_scope *s, sn_tensor *x, int64_t channels) {
  sn_tensor *each = ones(s, SN_SHAPE(channels));
  return sn_scale_bias(s, channels_last(s, x, channels), each, each);
}

static sn_tensor *add_column(sn_scope *s, sn_tensor *x) {
  return sn_add(s, x, ones(s, SN_SHAPE(sn_tensor_shape(x).dims[0], 1)));
}

/* X(name, group, bytes moved for each element, the op on the scope `s` and the operands `o`) */
#define EACH_CASE(X)                                                                     \
  X(copy, ELEMENTWISE, 8, sn_copy(s, o->x))                                              \
  X(relu, ELEMENTWISE, 8, sn_relu(s, o->x))                                              \
  X(sigmoid, ELEMENTWISE, 8, sn_sigmoid(s, o->x))                                        \
  X(tanh, ELEMENTWISE, 8, sn_tanh(s, o->x))                                              \
  X(gelu, ELEMENTWISE, 8, sn_gelu(s, o->x))                                              \
  X(add, ELEMENTWISE, 12, sn_add(s, o->x, o->y))                                         \
  X(add_i32, ELEMENTWISE, 12, sn_add(s, o->integers, o->more_integers))                  \
  X(mul_scalar, ELEMENTWISE, 8, sn_binary_scalar(s, SN_BINARY_MUL, o->x, 3))             \
  X(add_row, BROADCAST, 8, sn_add(s, o->x, ones(s, SN_SHAPE(COLUMNS))))                  \
  X(add_column, BROADCAST, 8, add_column(s, o->x))                                       \
  X(scale_bias_3, BROADCAST, 8, scale_channels(s, o->x, 3))                              \
  X(scale_bias_24, BROADCAST, 8, scale_channels(s, o->x, 24))                            \
  X(less, ELEMENTWISE, 9, sn_less(s, o->x, o->y))                                        \
  X(where, ELEMENTWISE, 13, sn_where(s, o->mask, o->x, o->y))                            \
  X(sum_all, REDUCTION, 4, sn_reduce_sum(s, o->x, SN_AXES(0, 1), false))                 \
  X(sum_rows, REDUCTION, 4, sn_reduce_sum(s, o->x, SN_AXES(1), false))                   \
  X(sum_columns, REDUCTION, 4, sn_reduce_sum(s, o->x, SN_AXES(0), false))                \
  X(max_rows, REDUCTION, 4, sn_reduce_max(s, o->x, SN_AXES(1), false))                   \
  X(transpose, MATRIX, 8, sn_transpose(s, o->x, SN_AXES(1, 0)))                          \
  X(transpose_3, CHANNELS, 8, sn_transpose(s, channels_last(s, o->x, 3), SN_AXES(1, 0))) \
  X(u8_to_f32, CONVERSION, 5, sn_cast(s, o->bytes, SN_F32))                              \
  X(f32_to_u8, CONVERSION, 5, sn_cast(s, o->x, SN_U8))                                   \
  X(f16_to_f32, CONVERSION, 6, sn_cast(s, o->halves, SN_F32))                            \
  X(f32_to_f16, CONVERSION, 6, sn_cast(s, o->x, SN_F16))

#define DEFINE(name, group, bytes, op)                              \
  static sn_tensor *submit_##name(sn_scope *s, const operands *o) { \
    return op;                                                      \
  }
EACH_CASE(DEFINE)

#define ROW(name, group, bytes, op) {#name, group, bytes, submit_##name},
static const struct bench_case {
  const char *name;
  group group;
  int bytes;
  sn_tensor *(*submit)(sn_scope *s, const operands *o);
} cases[] = {EACH_CASE(ROW)};

static operands make_operands(sn_runtime *runtime, int64_t rows) {
  const int64_t count = rows * COLUMNS;
  float *values = patterned_floats(count);
  for (int64_t i = 0; i < count; i++) values[i] *= 10; /* so that the integers are not all 0 */
  sn_scope *s = sn_scope_begin(runtime, NULL);
  sn_tensor *x = sn_upload(s, SN_F32, SN_SHAPE(rows, COLUMNS), values), *y = sn_neg(s, x);
  operands o = {
      .x = sn_tensor_retain(x),
      .y = sn_tensor_retain(y),
      .mask = sn_tensor_retain(sn_less(s, x, y)),
      .bytes = sn_tensor_retain(sn_cast(s, x, SN_U8)),
      .halves = sn_tensor_retain(sn_cast(s, x, SN_F16)),
      .integers = sn_tensor_retain(sn_cast(s, x, SN_I32)),
      .more_integers = sn_tensor_retain(sn_cast(s, y, SN_I32)),
      .source = values,
      .target = patterned_floats(count),
      .count = (size_t)count,
  };
  finish(s);
  return o;
}

static void release_operands(const operands *o) {
  sn_tensor *all[] = {o->x, o->y, o->mask, o->bytes, o->halves, o->integers, o->more_integers};
  for (size_t i = 0; i < COUNT_OF(all); i++) sn_tensor_release(all[i]);
  free(o->source);
  free(o->target);
}

/* In GB/s. */
typedef struct rates {
  double op, copy;
} rates;

/* The op and memcpy take turns, so that both meet the same machine. */
static rates measure(sn_runtime *runtime, const struct bench_case *c, const operands *o) {
  void *(*volatile copy)(void *, const void *, size_t) = memcpy; /* so that the compiler keeps every call */
  const size_t size = o->count * sizeof(float), repeats = ROUND_BYTES / size + 1;
  rates best = {0};
  for (int round = 0; round < ROUNDS; round++) {
    uint64_t start = uv_hrtime();
    for (size_t i = 0; i < repeats; i++) copy(o->target, o->source, size);
    best.copy = fmax(best.copy, (double)(repeats * 2 * size) / ns_since(start));
    start = uv_hrtime();
    for (size_t i = 0; i < repeats; i++) {
      sn_scope *s = sn_scope_begin(runtime, NULL);
      c->submit(s, o);
      finish(s);
    }
    best.op = fmax(best.op, (double)(repeats * o->count) * c->bytes / ns_since(start));
  }
  return best;
}

static void print_groups(sn_runtime *runtime, const operands *o) {
  print_head("Ops | Share of memcpy's bandwidth");
  for (group g = 0; g < GROUPS; g++) {
    double shares[COUNT_OF(cases)];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
      if (cases[i].group != g) continue;
      const rates best = measure(runtime, &cases[i], o);
      shares[count++] = best.op / best.copy;
    }
    print_range(titles[g], shares, count);
  }
}

static void print_ops(sn_runtime *runtime, const operands *o, const char *name) {
  print_head("Op | GB/s | memcpy's | Share");
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    if (!strstr(cases[i].name, name)) continue;
    const rates best = measure(runtime, &cases[i], o);
    printf("| %s | %.1f | %.1f | %.0f%% |\n", cases[i].name, best.op, best.copy, 100 * best.op / best.copy);
  }
}

int main(int argc, char **argv) {
  const double megabytes = argc > 1 ? strtod(argv[1], NULL) : USUAL_MEGABYTES;
  if (argc > 3 || !(megabytes >= 0.01 && megabytes <= 4096))
    fail("usage: bandwidth [MEGABYTES [NAME]], with 0.01 to 4096 megabytes in each f32 tensor");
  sn_runtime *runtime = create_runtime(SN_OPTIONS(sn_runtime_options, .threads = 1, .workerless = true));
  const operands o = make_operands(runtime, (int64_t)(megabytes * (1 << 20) / (COLUMNS * sizeof(float))));
  print_machine(runtime, NULL);
  if (argc < 3)
    print_groups(runtime, &o);
  else
    print_ops(runtime, &o, argv[2]);
  release_operands(&o);
  sn_runtime_destroy(runtime);
  return 0;
}
