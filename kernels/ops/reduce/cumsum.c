/* Running sums, products and log-sum-exps.
 *
 * The tensor is outer x length x inner, and a unit scans a strip of the inner columns of one outer slice.
 * A long axis is cut into bands, with a stage for each, and the totals wait in the workspace between them. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/reduce/reduce.h"
#include "kernels/ops/reduce/scalar.h"

#include <math.h>

enum {
  /* The vector kernel is bound by memory, and the prefetcher needs runs of a page or more. The scalar ones
   * gain more from narrow strips, which threads can share. */
  VECTOR_STRIP = 2048,
  SCALAR_STRIP = 512,
  FEWEST_VECTOR_COLUMNS = 8,
  BAND_CYCLES = 300000 /* a tile of the usual length */
};

typedef struct band {
  int64_t length, width;
  int64_t step; /* from one place on the axis to the next; negative for a reverse scan */
  bool exclusive;
} band;

/* Goes on from a total for each column, and leaves the new ones there. */
typedef void (*scan_fn)(void *y, const void *x, sn__cell *totals, band b);

typedef struct scan_plan {
  int64_t length, inner, strips, width, band_length;
  scan_fn scan;
  sn__cell identity;
  bool has_vectors;
} scan_plan;

/* A NaN wins, and equal infinities stay as they are. */
static inline double log_add_exp(double a, double b) {
  if (a == b) return a + M_LN2;
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

#define ADD(a, b) ((a) + (b))
#define MUL(a, b) ((a) * (b))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type name. */
#define DEFINE_SCAN(name, type, field, combine)                                      \
  static inline type name##_step(sn__cell *total, type x, bool exclusive) {          \
    sn__cell before = *total;                                                        \
    total->field = combine(before.field, x);                                         \
    return (type)(exclusive ? before.field : total->field);                          \
  }                                                                                  \
  static void name(void *to, const void *from, sn__cell *restrict totals, band b) {  \
    type *y = to;                                                                    \
    const type *x = from;                                                            \
    if (b.width == 1) {                                                              \
      sn__cell total = totals[0];                                                    \
      for (int64_t i = 0; i < b.length; i++)                                         \
        y[i * b.step] = name##_step(&total, x[i * b.step], b.exclusive);             \
      totals[0] = total;                                                             \
      return;                                                                        \
    }                                                                                \
    for (int64_t i = 0; i < b.length; i++)                                           \
      for (int64_t c = 0; c < b.width; c++)                                          \
        y[i * b.step + c] = name##_step(&totals[c], x[i * b.step + c], b.exclusive); \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_REAL(name, type)                \
  DEFINE_SCAN(sum_##name, type, real, ADD)     \
  DEFINE_SCAN(product_##name, type, real, MUL) \
  DEFINE_SCAN(log_sum_exp_##name, type, real, log_add_exp)
DEFINE_REAL(f32, float)
DEFINE_REAL(f64, double)

/* Integers wrap, so a signed type's bits are those of the unsigned one. */
#define DEFINE_WHOLE(bits)                            \
  DEFINE_SCAN(sum_##bits, uint##bits##_t, whole, ADD) \
  DEFINE_SCAN(product_##bits, uint##bits##_t, whole, MUL)
DEFINE_WHOLE(8)
DEFINE_WHOLE(16)
DEFINE_WHOLE(32)
DEFINE_WHOLE(64)

#define WHOLE_ROWS(bits) \
  [SN_I##bits] = {sum_##bits, product_##bits}, [SN_U##bits] = {sum_##bits, product_##bits}

static const scan_fn scans[SN__DTYPE_COUNT][SN__SCAN_KINDS] = {
    [SN_F32] = {sum_f32, product_f32, log_sum_exp_f32},
    [SN_F64] = {sum_f64, product_f64, log_sum_exp_f64},
    WHOLE_ROWS(8),
    WHOLE_ROWS(16),
    WHOLE_ROWS(32),
    WHOLE_ROWS(64),
};

static const struct {
  const char *name;
  sn__dtypes types;
  double identity;
  int64_t cycles;
} kinds[SN__SCAN_KINDS] = {[SN__SCAN_SUM] = {"cumsum", SN__NUMBERS, 0, 3},
                           [SN__SCAN_PRODUCT] = {"cumprod", SN__NUMBERS, 1, 3},
                           [SN__SCAN_LOG_SUM_EXP] = {"log_cumsum_exp", SN__FLOATS, -INFINITY, 100}};

static bool plan(sn__op *op) {
  const sn__cumsum_params *p = op->params;
  const sn__operand *x = &op->in[0];
  scan_plan *s = op->state;
  int axis;
  op->name = kinds[p->kind].name;
  if (!sn__op_expect_type(op, 0, "x", kinds[p->kind].types) ||
      !sn__op_axis(op, p->axis, x->shape.rank, &axis) || !sn__op_output(op, 0, x->given, x->shape))
    return false;
  if (x->count == 0) return true;
  s->length = x->shape.dims[axis];
  s->inner = sn__shape_product(&x->shape, axis + 1, x->shape.rank);
  s->has_vectors = x->dtype == SN_F32 && p->kind == SN__SCAN_SUM && s->inner >= FEWEST_VECTOR_COLUMNS;
  s->width = sn__even_size(s->inner, s->has_vectors ? VECTOR_STRIP : SCALAR_STRIP);
  s->strips = sn__ceil_div(s->inner, s->width);
  s->scan = scans[x->dtype][p->kind];
  if (sn__dtype_in(x->dtype, SN__FLOATS))
    s->identity.real = kinds[p->kind].identity;
  else
    s->identity.whole = (uint64_t)kinds[p->kind].identity;

  int64_t outer = sn__shape_product(&x->shape, 0, axis);
  int64_t row_cycles = (s->has_vectors ? 1 : kinds[p->kind].cycles) * s->width;
  s->band_length = sn__even_size(s->length, BAND_CYCLES / row_cycles);
  if (s->band_length < s->length) op->workspace_bytes = outer * s->inner * (int64_t)sizeof(sn__cell);
  sn__op_stage(op, outer * s->strips, 20 + (double)(s->band_length * row_cycles));
  sn__op_repeat_stage(op, sn__ceil_div(s->length, s->band_length));
  return true;
}

static void run(const sn__tile *tile) {
  const sn__cumsum_params *p = tile->op->params;
  const scan_plan *s = tile->op->state;
  int64_t size = (int64_t)sn_dtype_size(tile->op->in[0].dtype), done = tile->stage * s->band_length;
  band b = {.length = sn__min(s->band_length, s->length - done),
            .step = p->reverse ? -s->inner : s->inner,
            .exclusive = p->exclusive};
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t slice = unit / s->strips, column = unit % s->strips * s->width;
    int64_t row = slice * s->length + (p->reverse ? s->length - 1 - done : done);
    int64_t offset = (row * s->inner + column) * size;
    sn__cell own[VECTOR_STRIP];
    sn__cell *totals = tile->workspace ? (sn__cell *)tile->workspace + slice * s->inner + column : own;
    b.width = sn__min(s->width, s->inner - column);
    for (int64_t c = 0; c < b.width && !done; c++) totals[c] = s->identity;
    void *y = (char *)tile->out[0] + offset;
    const void *x = (const char *)tile->in[0] + offset;
    if (s->has_vectors)
      sn__fold_kernels_for(tile->op->isa)
          ->running_sums(y, x, &totals->real, b.length, b.width, b.step, b.exclusive);
    else
      s->scan(y, x, totals, b);
  }
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  sn__cumsum_params *p = params;
  p->axis = sn__permuted_axis(perm, p->axis);
  return true;
}

const sn__op_class sn__cumsum_class = {.name = "cumsum",
                                       .flags = SN__OP_WIDENS,
                                       .state_size = sizeof(scan_plan),
                                       .plan = plan,
                                       .run = run,
                                       .permute = permute,
                                       .permuted_inputs = SN__BIT(0)};

static sn_tensor *submit(sn_scope *scope, sn__scan_kind kind, sn_tensor *x, int axis,
                         const sn_cumsum_options *options) {
  sn_cumsum_options o;
  if (!sn__scope_options(scope, kinds[kind].name, &o, sizeof o, options)) return NULL;
  sn__cumsum_params params = {.kind = kind, .axis = axis, .exclusive = o.exclusive, .reverse = o.reverse};
  return sn__submit(scope, &sn__cumsum_class, &params, sizeof params, SN__INPUTS(x));
}

sn_tensor *sn_cumsum(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options) {
  return submit(scope, SN__SCAN_SUM, x, axis, options);
}

sn_tensor *sn_cumprod(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options) {
  return submit(scope, SN__SCAN_PRODUCT, x, axis, options);
}

sn_tensor *sn_log_cumsum_exp(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options) {
  return submit(scope, SN__SCAN_LOG_SUM_EXP, x, axis, options);
}
