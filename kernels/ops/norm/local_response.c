#include "kernels/dispatch/axes.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/norm.h"

/* A strip's scratch has two floats for each element, and should stay in L2. */
enum { STRIP = 64, NARROW_STRIP = 16, MANY_CHANNELS = 1024 };

/* The tensor is outer x channels x inner, and a unit is a strip of `width` inner columns. */
typedef struct response_state {
  sn__local_response window;
  int64_t width, strips;
} response_state;

static bool plan(sn__op *op) {
  const sn__local_response_params *p = op->params;
  const sn_shape *shape = &op->in[0].shape;
  response_state *s = op->state;
  int axis;
  if (!sn__check_norm(op, 0, p->activation)) return false;
  if (shape->rank < 2)
    return sn__reject(op, SN_ERROR_SHAPE, "x needs a batch axis and a channel axis, and is %s",
                      sn__shape_text(shape).text);
  if (p->window < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "the window should be 1 or more channels and is %" PRId64,
                      p->window);
  if (!sn__op_axis(op, p->axis, shape->rank, &axis) || !sn__op_output(op, 0, op->in[0].given, *shape))
    return false;
  if (op->in[0].count == 0) return true;

  int64_t channels = shape->dims[axis], inner = sn__shape_product(shape, axis + 1, shape->rank);
  s->window = (sn__local_response){.channels = channels,
                                   .stride = inner,
                                   .before = sn__min((p->window - 1) / 2, channels - 1),
                                   .after = sn__min(p->window / 2, channels - 1),
                                   .scale = p->alpha / (float)p->window,
                                   .beta = p->beta,
                                   .bias = p->bias};
  s->width = sn__min(inner, channels > MANY_CHANNELS ? NARROW_STRIP : STRIP);
  s->strips = sn__ceil_div(inner, s->width);
  op->scratch_bytes = (2 * channels + s->window.before + s->window.after) * s->width * (int64_t)sizeof(float);
  sn__op_stage(op, sn__shape_product(shape, 0, axis) * s->strips, 100 + 3.0 * (double)(channels * s->width));
  return true;
}

static void run(const sn__tile *tile) {
  const sn__op *op = tile->op;
  const response_state *s = op->state;
  int64_t channels = s->window.channels, inner = s->window.stride;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t column = unit % s->strips * s->width, width = sn__min(s->width, inner - column);
    int64_t at = unit / s->strips * channels * inner + column;
    float *y = (float *)tile->out[0] + at;
    sn__norm_kernels_for(op->isa)->local_response(y, (const float *)tile->in[0] + at, width, &s->window,
                                                  tile->scratch);
    sn__activate(sn__activation_kernels_for(op->isa),
                 ((const sn__local_response_params *)op->params)->activation, y, channels, width, inner);
  }
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  sn__local_response_params *p = params;
  p->axis = sn__permuted_axis(perm, p->axis);
  return true;
}

const sn__op_class sn__local_response_class = {.name = "local_response_norm",
                                               .flags = SN__OP_WIDENS,
                                               .state_size = sizeof(response_state),
                                               .plan = plan,
                                               .run = run,
                                               .permute = permute,
                                               .permuted_inputs = SN__BIT(0)};

sn_tensor *sn_local_response_norm(sn_scope *scope, sn_tensor *x, int64_t window, float alpha, float beta,
                                  float bias, const sn_local_response_norm_options *options) {
  const char *name = sn__local_response_class.name;
  sn_local_response_norm_options o;
  if (!sn__scope_options(scope, name, &o, sizeof o, options) || !sn__check_layout(scope, name, o.layout))
    return NULL;
  sn__local_response_params params = {.window = window,
                                      .alpha = alpha,
                                      .beta = beta,
                                      .bias = bias,
                                      .axis = o.layout == SN_NHWC ? -1 : 1,
                                      .activation = o.activation};
  return sn__submit(scope, &sn__local_response_class, &params, sizeof params, SN__INPUTS(x));
}
