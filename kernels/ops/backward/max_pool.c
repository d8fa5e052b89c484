/* A max pool's gradient: the pool finds its maxima again, and `dy` is then added at their indices. */
#include "kernels/ops/backward/backward.h"
#include "kernels/ops/pool/pool.h"

/* A unit owns whole channels of one image, so no two add to one element. These fill a cache line of a pixel.
 */
enum { UNIT_CHANNELS = 16 };

typedef struct scatter_params {
  sn__geometry geometry;
  sn_layout x_layout, dy_layout;
  sn_dtype dtype;
  sn_shape shape;
} scatter_params;

static bool plan_scatter(sn__op *op) {
  const scatter_params *p = op->params;
  const sn__geometry *g = &p->geometry;
  sn__op_stage(op, g->batch * sn__ceil_div(g->channels, UNIT_CHANNELS),
               (double)sn__min(g->channels, UNIT_CHANNELS) * (double)(g->in_pixels + 4 * g->out_pixels));
  return sn__op_output(op, 0, p->dtype, p->shape);
}

static int64_t offset(sn_layout layout, int64_t channels, int64_t pixels, int64_t image, int64_t c,
                      int64_t pixel) {
  return layout == SN_NHWC ? (image * pixels + pixel) * channels + c
                           : (image * channels + c) * pixels + pixel;
}

static void scatter_channels(const sn__tile *tile, int64_t image, int64_t begin, int64_t end) {
  const scatter_params *p = tile->op->params;
  const sn__geometry *g = &p->geometry;
  const float *dy = tile->in[0];
  const int64_t *indices = tile->in[1];
  float *dx = tile->out[0];
  for (int64_t pixel = 0; pixel < g->in_pixels; pixel++)
    for (int64_t c = begin; c < end; c++)
      dx[offset(p->x_layout, g->channels, g->in_pixels, image, c, pixel)] = 0;
  for (int64_t pixel = 0; pixel < g->out_pixels; pixel++)
    for (int64_t c = begin; c < end; c++) {
      int64_t from = offset(p->dy_layout, g->channels, g->out_pixels, image, c, pixel);
      int64_t winner = indices[from] - (image * g->channels + c) * g->in_pixels;
      if (winner >= 0) dx[offset(p->x_layout, g->channels, g->in_pixels, image, c, winner)] += dy[from];
    }
}

static void run_scatter(const sn__tile *tile) {
  const scatter_params *p = tile->op->params;
  int64_t channels = p->geometry.channels, blocks = sn__ceil_div(channels, UNIT_CHANNELS);
  int64_t together = p->x_layout == SN_NHWC ? UNIT_CHANNELS : 1;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t begin = unit % blocks * UNIT_CHANNELS, end = sn__min(begin + UNIT_CHANNELS, channels);
    for (int64_t c = begin; c < end; c += together)
      scatter_channels(tile, unit / blocks, c, sn__min(c + together, end));
  }
}

static const sn__op_class scatter_class = {
    .name = "max_pool_backward", .flags = SN__OP_WIDENS, .plan = plan_scatter, .run = run_scatter};

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const sn__pool_params *pool = op->params;
  const sn__operand *x = &op->in[1];
  scatter_params p = {
      .x_layout = pool->input_layout, .dy_layout = pool->output_layout, .dtype = x->given, .shape = x->shape};
  if (!sn__op_expect_type(op, 1, "x", SN__SINGLES) || !sn__op_expect_layout(op, p.dy_layout) ||
      !sn__window_resolve(op, &pool->window, &x->shape, p.x_layout, NULL, pool->ceil_mode, &p.geometry) ||
      !sn__expect_gradient(op, sn__geometry_output(&p.geometry, p.geometry.channels, p.dy_layout)))
    return false;
  sn_tensor *maxima[2];
  if (!sn__submit_many(scope, &sn__pool_class, pool, sizeof *pool, SN__INPUTS(inputs[1]), maxima, 2))
    return false;
  outputs[0] = sn__submit(scope, &scatter_class, &p, sizeof p, SN__INPUTS(inputs[0], maxima[1]));
  return outputs[0];
}

static const sn__op_class max_pool_backward_class = {.name = "max_pool_backward", .expand = expand};

sn_tensor *sn_max_pool_backward(sn_scope *scope, sn_tensor *dy, sn_tensor *x, const sn_window *window,
                                const sn_pool_options *options) {
  sn__pool_params pool = {SN__POOL_MAX};
  if (!sn__pool_read_options(scope, max_pool_backward_class.name, window, options, &pool)) return NULL;
  pool.column_major_indices = false;
  return sn__submit(scope, &max_pool_backward_class, &pool, sizeof pool, SN__INPUTS(dy, x));
}
