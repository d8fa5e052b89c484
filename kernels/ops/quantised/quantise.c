/* Quantising and dequantising with given scales. A tile goes through runs of elements whose scales are all
 * one, or lie side by side. */
#include "kernels/ops/quantised/quantise.h"

#include "kernels/dispatch/cast.h"
#include "kernels/simd/half.h"

enum {
  UNIT = 1024,
  STAGED = 256, /* the most elements of a run that needs something converted on the stack */
  CODES = SN__TYPE(SN_U8) | SN__TYPE(SN_I8) | SN__TYPE(SN_U16) | SN__TYPE(SN_I16)
};

/* Planning */

bool sn__find_granularity(sn__op *op, const sn__quantise_params *params, const sn_shape *shape,
                          sn__granularity *g) {
  const sn__operand *scale = &op->in[SN__QUANTISE_SCALE];
  *g = (sn__granularity){.axis = -1, .length = 1, .inner = sn_shape_count(*shape), .block = 1};
  if (params->block_size < 0)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the block size is %" PRId64, params->block_size);
  if (scale->count == 1) return true;
  if (!sn__op_axis(op, params->axis, shape->rank, &g->axis)) return false;
  g->length = shape->dims[g->axis];
  g->inner = sn__shape_product(shape, g->axis + 1, shape->rank);
  g->block_step = 1;
  sn_shape expected = SN_SHAPE(g->length);
  if (params->block_size) {
    g->block = sn__min(params->block_size, sn__max(g->length, 1));
    expected = *shape;
    expected.dims[g->axis] = sn__ceil_div(g->length, g->block);
    g->outer_step = expected.dims[g->axis] * g->inner;
    g->block_step = g->inner;
    g->inner_step = 1;
  }
  if (sn__shape_equal(&scale->shape, &expected)) return true;
  return sn__reject(
      op, SN_ERROR_SHAPE,
      "the scale has the shape %s, and for %s along axis %d should have the shape %s or one element",
      sn__shape_text(&scale->shape).text, sn__shape_text(shape).text, g->axis,
      sn__shape_text(&expected).text);
}

static bool plan_elements(sn__op *op, sn_dtype codes, sn_dtype result, double cycles) {
  const sn__operand *x = &op->in[SN__QUANTISE_X], *scale = &op->in[SN__QUANTISE_SCALE];
  const sn__operand *zero = &op->in[SN__QUANTISE_ZERO];
  if (!sn__op_expect_type(op, SN__QUANTISE_SCALE, "the scale", SN__SINGLES)) return false;
  if (zero->dtype && zero->dtype != codes)
    return sn__reject(op, SN_ERROR_TYPE, "the codes are %s but their zero point is %s", sn_dtype_name(codes),
                      sn_dtype_name(zero->given));
  if (zero->dtype && zero->count != scale->count)
    return sn__reject(op, SN_ERROR_SHAPE, "the scale has the shape %s but the zero point has %s",
                      sn__shape_text(&scale->shape).text, sn__shape_text(&zero->shape).text);
  if (!sn__find_granularity(op, op->params, &x->shape, op->state)) return false;
  sn__op_stage(op, sn__ceil_div(x->count, UNIT), cycles * (double)sn__min(x->count, UNIT));
  return sn__op_output(op, 0, result, x->shape);
}

static bool plan_quantise(sn__op *op) {
  const sn__quantise_params *params = op->params;
  const sn_dtype zero = op->in[SN__QUANTISE_ZERO].given;
  const sn_dtype codes = params->dtype ? params->dtype : zero ? zero : SN_U8;
  if (!sn__op_expect_type(op, SN__QUANTISE_X, "x", SN__SINGLES)) return false;
  if (!sn__dtype_in(codes, CODES))
    return sn__reject(op, SN_ERROR_TYPE, "the codes would be %s, and must be i8, i16, u8 or u16",
                      sn_dtype_name(codes));
  return plan_elements(op, codes, codes, params->precision ? 12 : 0.7);
}

static bool plan_dequantise(sn__op *op) {
  const sn__quantise_params *params = op->params;
  if (!sn__op_expect_type(op, SN__QUANTISE_X, "x", CODES | SN__TYPE(SN_I32) | SN__TYPE(SN_U32) | SN__SINGLES))
    return false;
  if (params->dtype && !sn__dtype_in(params->dtype, SN__SINGLES))
    return sn__reject(op, SN_ERROR_TYPE, "the values would be %s, and must be f32, f16 or bf16",
                      sn_dtype_name(params->dtype));
  return plan_elements(op, op->in[SN__QUANTISE_X].dtype,
                       params->dtype ? params->dtype : op->in[SN__QUANTISE_SCALE].given, 0.4);
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  const sn__granularity *g = op->state;
  sn__quantise_params *permuted = params;
  for (int axis = 0; axis < perm->count; axis++)
    if (perm->axes[axis] == g->axis) permuted->axis = axis;
  return g->axis < 0 || permuted->block_size == 0;
}

/* Running */

typedef struct run {
  int64_t count;
  sn__coding coding;
  float zeros[STAGED];
} run;

sn__scale_run sn__scale_run_at(const sn__granularity *g, int64_t element) {
  const int64_t inner = element % g->inner, along = element / g->inner % g->length;
  const int64_t outer = element / g->inner / g->length;
  const bool varies = g->inner > 1 ? g->inner_step != 0 : g->block == 1;
  int64_t count = g->inner > 1 ? g->inner - inner : g->length - along;
  if (g->inner == 1 && !varies) count = sn__min(count, g->block - along % g->block);
  return (sn__scale_run){.count = count,
                         .scale =
                             outer * g->outer_step + along / g->block * g->block_step + inner * g->inner_step,
                         .varies = varies};
}

/* The run that starts at element `at`, up to `end`. */
static void find_run(run *r, const sn__tile *tile, sn_dtype codes, int64_t at, int64_t end) {
  const sn__scale_run found = sn__scale_run_at(tile->op->state, at);
  const int64_t index = found.scale;
  const bool varies = found.varies;
  r->count = sn__min(varies ? sn__min(found.count, STAGED) : found.count, end - at);
  r->coding = (sn__coding){.scales = (const float *)tile->in[SN__QUANTISE_SCALE] + index,
                           .zeros = r->zeros,
                           .varies = varies,
                           .dtype = codes};
  const char *zeros = tile->in[SN__QUANTISE_ZERO];
  const int64_t zero_count = varies ? r->count : 1;
  if (zeros)
    sn__convert(tile->op->isa, r->zeros, SN_F32, zeros + index * (int64_t)sn_dtype_size(codes), codes,
                zero_count);
  else
    memset(r->zeros, 0, (size_t)zero_count * sizeof(float));
}

static float rounded_to(sn_dtype half, float x) {
  return half == SN_F16 ? sn__f16_to_f32(sn__f32_to_f16(x)) : sn__bf16_to_f32(sn__f32_to_bf16(x));
}

/* Divides as a half type would, and leaves the kernel a scale of 1. */
static void quantise_in_halves(const sn__op *op, void *codes, const float *x, const run *r) {
  const sn_dtype half = ((const sn__quantise_params *)op->params)->precision;
  float quotients[STAGED], ones[STAGED];
  for (int64_t i = 0; i < r->count; i++) {
    const float scale = r->coding.scales[r->coding.varies ? i : 0];
    quotients[i] = rounded_to(half, rounded_to(half, x[i]) / rounded_to(half, scale));
    ones[i] = 1;
  }
  sn__coding coding = r->coding;
  coding.scales = ones;
  sn__code_kernels_for(op->isa)->quantise(codes, quotients, r->count, &coding);
}

static void run_quantise(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn__quantise_params *params = op->params;
  const sn_dtype dtype = op->out[0].dtype;
  const int64_t size = (int64_t)sn_dtype_size(dtype), end = sn__min(tile->end * UNIT, op->out[0].count);
  const int levels = 1 << (params->bits ? params->bits : 8 * size);
  const int low = sn__dtype_in(dtype, SN__SIGNED) ? -levels / 2 : 0;
  run r;
  for (int64_t at = tile->begin * UNIT; at < end; at += r.count) {
    const float *x = (const float *)tile->in[SN__QUANTISE_X] + at;
    char *codes = (char *)tile->out[0] + at * size;
    find_run(&r, tile, dtype, at, params->precision ? sn__min(end, at + STAGED) : end);
    r.coding.low = (float)low;
    r.coding.high = (float)(low + levels - 1);
    if (params->precision)
      quantise_in_halves(op, codes, x, &r);
    else
      sn__code_kernels_for(op->isa)->quantise(codes, x, r.count, &r.coding);
  }
}

static void run_dequantise(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const sn_dtype dtype = op->in[SN__QUANTISE_X].dtype;
  const int64_t size = (int64_t)sn_dtype_size(dtype), end = sn__min(tile->end * UNIT, op->out[0].count);
  run r;
  for (int64_t at = tile->begin * UNIT; at < end; at += r.count) {
    const void *codes = (const char *)tile->in[SN__QUANTISE_X] + at * size;
    float *y = (float *)tile->out[0] + at;
    find_run(&r, tile, dtype, at, size > 1 ? sn__min(end, at + UNIT) : end);
    if (size > 1 && dtype != SN_F32) {
      sn__convert(op->isa, y, SN_F32, codes, dtype, r.count);
      codes = y;
      r.coding.dtype = SN_F32;
    }
    sn__code_kernels_for(op->isa)->dequantise(y, codes, r.count, &r.coding);
  }
}

#define SHARED_FIELDS                                                                                       \
  .optional_inputs = SN__BIT(SN__QUANTISE_ZERO), .state_size = sizeof(sn__granularity), .permute = permute, \
  .permuted_inputs = SN__BIT(SN__QUANTISE_X)

const sn__op_class sn__quantise_class = {
    .name = "quantise", .flags = SN__OP_WIDENS, .plan = plan_quantise, .run = run_quantise, SHARED_FIELDS};

const sn__op_class sn__dequantise_class = {.name = "dequantise",
                                           .flags = SN__OP_WIDENS | SN__OP_UNFOLDED,
                                           .plan = plan_dequantise,
                                           .run = run_dequantise,
                                           SHARED_FIELDS};

const sn__op_class sn__dequantise_folded_class = {.name = "dequantise",
                                                  .flags = SN__OP_WIDENS,
                                                  .plan = plan_dequantise,
                                                  .run = run_dequantise,
                                                  SHARED_FIELDS};

static sn_tensor *submit(sn_scope *scope, const sn__op_class *cls, sn_tensor *x, sn_tensor *scale,
                         sn_tensor *zero_point, const sn_quantise_options *options) {
  sn_quantise_options o;
  if (!sn__scope_options(scope, cls->name, &o, sizeof o, options)) return NULL;
  const sn__quantise_params params = {.block_size = o.block_size, .axis = o.axis, .dtype = o.dtype};
  return sn__submit(scope, cls, &params, sizeof params, SN__INPUTS(x, scale, zero_point));
}

sn_tensor *sn_quantise(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *zero_point,
                       const sn_quantise_options *options) {
  return submit(scope, &sn__quantise_class, x, scale, zero_point, options);
}

sn_tensor *sn_dequantise(sn_scope *scope, sn_tensor *codes, sn_tensor *scale, sn_tensor *zero_point,
                         const sn_quantise_options *options) {
  return submit(scope, &sn__dequantise_class, codes, scale, zero_point, options);
}
