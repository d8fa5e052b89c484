#include "kernels/dispatch/axes.h"
#include "kernels/ops/reduce/reduce.h"

/* The tensor is outer x length x inner, and a unit scans up to WIDTH of the inner columns of one outer slice.
 */
enum { WIDTH = 256 };

/* `step` goes from one place on the axis to the next, and is negative for a reverse scan. */
typedef void (*scan_fn)(void *y, const void *x, int64_t length, int64_t step, int64_t width, bool exclusive);

typedef struct cumsum_state {
  int64_t length, inner, strips;
  scan_fn scan;
} cumsum_state;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are type names. */
#define DEFINE_SCAN(name, type, sum_type)                                                   \
  static void name(void *to, const void *from, int64_t length, int64_t step, int64_t width, \
                   bool exclusive) {                                                        \
    type *y = to;                                                                           \
    const type *x = from;                                                                   \
    sum_type sum = 0, sums[WIDTH];                                                          \
    if (width == 1) {                                                                       \
      for (int64_t i = 0; i < length; sum += x[i++ * step])                                 \
        y[i * step] = (type)(exclusive ? sum : sum + x[i * step]);                          \
      return;                                                                               \
    }                                                                                       \
    for (int64_t c = 0; c < width; c++) sums[c] = 0;                                        \
    for (int64_t i = 0; i < length; i++)                                                    \
      for (int64_t c = 0, at = i * step; c < width; sums[c++] += x[at++])                   \
        y[at] = (type)(exclusive ? sums[c] : sums[c] + x[at]);                              \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_SCAN(scan_f32, float, double)
DEFINE_SCAN(scan_f64, double, double)
/* Sums wrap, so a signed type's bits are those of the unsigned one. */
DEFINE_SCAN(scan_8, uint8_t, uint64_t)
DEFINE_SCAN(scan_16, uint16_t, uint64_t)
DEFINE_SCAN(scan_32, uint32_t, uint64_t)
DEFINE_SCAN(scan_64, uint64_t, uint64_t)

static bool plan(sn__op *op) {
  static const scan_fn scans[SN__DTYPE_COUNT] = {
      [SN_F32] = scan_f32, [SN_F64] = scan_f64, [SN_I8] = scan_8,   [SN_U8] = scan_8,   [SN_I16] = scan_16,
      [SN_U16] = scan_16,  [SN_I32] = scan_32,  [SN_U32] = scan_32, [SN_I64] = scan_64, [SN_U64] = scan_64};
  const sn__cumsum_params *params = op->params;
  const sn__operand *x = &op->in[0];
  cumsum_state *s = op->state;
  int axis;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !sn__op_axis(op, params->axis, x->shape.rank, &axis))
    return false;
  s->length = x->shape.dims[axis];
  s->inner = sn__shape_product(&x->shape, axis + 1, x->shape.rank);
  s->strips = sn__ceil_div(s->inner, WIDTH);
  s->scan = scans[x->dtype];
  sn__op_stage(op, sn__shape_product(&x->shape, 0, axis) * s->strips,
               20 + 3.0 * (double)(s->length * sn__min(s->inner, WIDTH)));
  return sn__op_output(op, 0, x->given, x->shape);
}

static void run(const sn__tile *tile) {
  const sn__cumsum_params *params = tile->op->params;
  const cumsum_state *s = tile->op->state;
  int64_t size = (int64_t)sn_dtype_size(tile->op->in[0].dtype);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t column = unit % s->strips * WIDTH;
    int64_t row = unit / s->strips * s->length + (params->reverse ? s->length - 1 : 0);
    int64_t offset = (row * s->inner + column) * size;
    s->scan((char *)tile->out[0] + offset, (const char *)tile->in[0] + offset, s->length,
            params->reverse ? -s->inner : s->inner, sn__min(WIDTH, s->inner - column), params->exclusive);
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
                                       .state_size = sizeof(cumsum_state),
                                       .plan = plan,
                                       .run = run,
                                       .permute = permute,
                                       .permuted_inputs = SN__BIT(0)};

sn_tensor *sn_cumsum(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options) {
  sn_cumsum_options o;
  if (!sn__scope_options(scope, "cumsum", &o, sizeof o, options)) return NULL;
  sn__cumsum_params params = {axis, o.exclusive, o.reverse};
  return sn__submit(scope, &sn__cumsum_class, &params, sizeof params, SN__INPUTS(x));
}
