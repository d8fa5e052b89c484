/* Layer and RMS normalisation. A unit is a row, and rows are taken in batches that stay in L1. */
#include "kernels/dispatch/broadcast.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/norm.h"

#include <math.h>

enum { BATCH = 16, BATCH_ELEMENTS = 2048 };

typedef struct layer_state {
  int64_t length, batch;
  float low, high;
  bool activates; /* the activation is more than a clamp */
  /* Scale and bias. One that is not simply a row is gathered for each row, along its walk over x. */
  bool gathers[2];
  sn__walk walks[2];
} layer_state;

static bool plan_weights(sn__op *op, layer_state *s, int index) {
  const sn__operand *x = &op->in[SN__NORM_X], *weights = &op->in[index];
  if (!weights->dtype) return true;
  if (!sn__broadcasts_to(&weights->shape, &x->shape))
    return sn__reject(op, SN_ERROR_SHAPE, "%s is %s, which does not broadcast to x, %s",
                      sn__norm_input_names[index], sn__shape_text(&weights->shape).text,
                      sn__shape_text(&x->shape).text);
  sn__walk *walk = &s->walks[index - SN__NORM_SCALE];
  sn__walk_init(walk, &x->shape, 1);
  sn__broadcast_strides(&weights->shape, &x->shape, walk->strides[0]);
  sn__walk_merge(walk);
  bool is_row =
      weights->count == s->length && walk->dims[walk->rank - 1] == s->length && sn__walk_step(walk, 0) == 1;
  if (is_row) return true;
  s->gathers[index - SN__NORM_SCALE] = true;
  s->batch = 1;
  op->scratch_bytes = 2 * s->length * (int64_t)sizeof(float);
  return true;
}

static bool plan(sn__op *op) {
  const sn__layer_norm_params *params = op->params;
  const sn__operand *x = &op->in[SN__NORM_X];
  layer_state *s = op->state;
  int axis;
  if (params->rms) op->name = "rms_norm";
  if (!sn__check_norm(op, params->epsilon, params->activation) ||
      !sn__op_axis(op, params->axis, x->shape.rank, &axis))
    return false;
  s->length = sn__shape_product(&x->shape, axis, x->shape.rank);
  s->batch = sn__max(sn__min(BATCH_ELEMENTS / sn__max(s->length, 1), BATCH), 1);
  s->activates = !sn__activation_is_clamp(params->activation, &s->low, &s->high);
  if (!plan_weights(op, s, SN__NORM_SCALE) || !plan_weights(op, s, SN__NORM_BIAS)) return false;

  double per_element = 0.5 + (s->activates ? sn__activation_cycles(params->activation) : 0);
  sn__op_stage(op, sn__shape_product(&x->shape, 0, axis), 40 + per_element * (double)s->length);
  sn_shape statistics = x->shape;
  for (int i = axis; i < statistics.rank; i++) statistics.dims[i] = 1;
  for (int i = 1; i < op->output_count; i++)
    if (!sn__op_output(op, i, SN_F32, statistics)) return false;
  return sn__op_output(op, 0, x->given, x->shape);
}

static const float *weights_for(const sn__tile *tile, int index, int64_t row) {
  const layer_state *s = tile->op->state;
  const float *weights = tile->in[index];
  int which = index - SN__NORM_SCALE;
  if (!s->gathers[which]) return weights;
  const sn__walk *walk = &s->walks[which];
  float *gathered = (float *)tile->scratch + which * s->length;
  int64_t first = row * s->length, step = sn__walk_step(walk, 0);
  for (sn__run run = sn__run_first(walk, first, first + s->length); run.count; sn__run_next(walk, &run)) {
    if (run.count == s->length && step == 1) return weights + run.offsets[0];
    for (int64_t i = 0; i < run.count; i++)
      gathered[run.index - first + i] = weights[run.offsets[0] + i * step];
  }
  return gathered;
}

static void set_affine(const sn__tile *tile, const sn__norm_block *block, const sn__moments *moments,
                       int64_t row) {
  const sn__layer_norm_params *params = tile->op->params;
  for (int64_t r = 0; r < block->rows; r++) {
    sn__spread s = sn__moments_spread(&moments[r]);
    if (params->rms) s = (sn__spread){0, s.variance + s.mean * s.mean};
    float factor = 1 / sqrtf((float)s.variance + params->epsilon);
    sn__affine_set(&block->affine, r, s.mean, factor, 0);
    if (tile->op->output_count == 1) continue;
    ((float *)tile->out[1])[row + r] = (float)s.mean;
    ((float *)tile->out[2])[row + r] = factor;
  }
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const layer_state *s = op->state;
  const sn__norm_kernels *kernels = sn__norm_kernels_for(op->isa);
  const float *residual = tile->in[SN__NORM_RESIDUAL];
  float centre[BATCH], factor[BATCH], offset[BATCH];
  sn__moments moments[BATCH] = {0};
  sn__norm_block b = {.length = s->length,
                      .pitch = s->length,
                      .affine = {.centre = centre, .factor = factor, .offset = offset},
                      .low = s->low,
                      .high = s->high};
  for (int64_t row = tile->begin; row < tile->end; row += s->batch) {
    b.rows = sn__min(s->batch, tile->end - row);
    b.x = (const float *)tile->in[SN__NORM_X] + row * s->length;
    b.y = (float *)tile->out[0] + row * s->length;
    if (residual) {
      kernels->add(b.y, b.x, residual + row * s->length, b.rows * s->length);
      b.x = b.y;
    }
    kernels->row_moments(moments, &b);
    set_affine(tile, &b, moments, row);
    if (s->length == 0) continue; /* only the statistics have elements, which are NaN */
    b.scale = weights_for(tile, SN__NORM_SCALE, row);
    b.bias = weights_for(tile, SN__NORM_BIAS, row);
    kernels->apply_rows(&b);
    if (s->activates)
      sn__activate(sn__activation_kernels_for(op->isa),
                   ((const sn__layer_norm_params *)op->params)->activation, b.y, b.rows, s->length,
                   s->length);
  }
}

/* Scale and bias stay as they are, so only axes that neither they nor the statistics span may move. */
static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  const layer_state *s = op->state;
  int axis = ((const sn__layer_norm_params *)params)->axis;
  for (int i = axis < 0 ? axis + perm->count : axis; i < perm->count; i++)
    if (perm->axes[i] != i) return false;
  return !s->gathers[0] && !s->gathers[1];
}

const sn__op_class sn__layer_norm_class = {
    .name = "layer_norm",
    .flags = SN__OP_WIDENS,
    .optional_inputs = SN__BIT(SN__NORM_SCALE) | SN__BIT(SN__NORM_BIAS) | SN__BIT(SN__NORM_RESIDUAL),
    .state_size = sizeof(layer_state),
    .plan = plan,
    .run = run,
    .permute = permute,
    .permuted_inputs = SN__BIT(SN__NORM_X) | SN__BIT(SN__NORM_RESIDUAL)};

static sn_tensor *submit(sn_scope *scope, bool rms, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int axis,
                         const sn_layer_norm_options *options) {
  sn_layer_norm_options o;
  if (!sn__scope_options(scope, rms ? "rms_norm" : "layer_norm", &o, sizeof o, options)) return NULL;
  sn__layer_norm_params params = {
      .axis = axis, .rms = rms, .epsilon = sn__epsilon_or(o.epsilon, 1e-5F), .activation = o.activation};
  return sn__submit(scope, &sn__layer_norm_class, &params, sizeof params,
                    SN__INPUTS(x, scale, bias, o.input_residual));
}

sn_tensor *sn_layer_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int axis,
                         const sn_layer_norm_options *options) {
  return submit(scope, false, x, scale, bias, axis, options);
}

sn_tensor *sn_rms_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int axis,
                       const sn_layer_norm_options *options) {
  return submit(scope, true, x, scale, bias, axis, options);
}
