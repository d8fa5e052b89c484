/* Transposed convolution whose kernel is its stride, as a U-net upsamples. Each pixel of the result then
 * comes from one pixel of x through one tap, so each tap is a product that writes straight to the result. */
#include "kernels/ops/conv/algorithm.h"

enum {
  MOST_PIXELS = 96,          /* of a row of x, to a unit */
  FEWEST_PIXELS = 24,        /* that repay a pass over the weights */
  MOST_WEIGHTS = 128 * 1024, /* floats that stay in L2 from unit to unit */
  FEWEST_CHANNELS = 8        /* of the result, to fill a vector */
};

typedef struct disjoint {
  sn__gemm_layout layout;
  int64_t pieces; /* to a row of x */
} disjoint;

bool sn__conv_is_disjoint(const sn__conv *conv) {
  const sn__geometry *g = &conv->geometry;
  for (const sn__window_axis *axis = g->axes; axis < g->axes + SN_MAX_WINDOW_RANK; axis++)
    if (axis->kernel != axis->stride || axis->dilation != 1 || axis->pad_begin ||
        axis->out != axis->in * axis->stride)
      return false;
  return conv->groups == 1 && conv->group_out >= FEWEST_CHANNELS && g->axes[SN__WIDTH].in >= FEWEST_PIXELS &&
         g->taps * conv->group_in * conv->group_out <= MOST_WEIGHTS;
}

/* The pixel of the result that a tap takes a pixel of x to. Both count through the batch. */
static int64_t destination(const sn__geometry *g, int64_t pixel, int64_t tap) {
  int64_t place = 0, stride = 1;
  for (const sn__window_axis *axis = &g->axes[SN__WIDTH]; stride < g->out_pixels; axis--) {
    place += (pixel % axis->in * axis->stride + tap % axis->kernel) * stride;
    pixel /= axis->in;
    tap /= axis->kernel;
    stride *= axis->out;
  }
  return place + pixel * stride;
}

static void run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const disjoint *d = conv->plan;
  const sn__window_axis *across = &conv->geometry.axes[SN__WIDTH];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const sn__span columns = sn__even_part(across->in, d->pieces, unit % d->pieces);
    const int64_t first = unit / d->pieces * across->in + columns.begin;
    for (int64_t tap = 0; tap < conv->geometry.taps; tap++) {
      const int64_t pixel = destination(&conv->geometry, first, tap);
      sn__gemm_task task = {.layout = &d->layout,
                            .packed = data->w + tap * sn__gemm_packed_count(&d->layout),
                            .a = {.data = data->x + first * conv->pixel_stride, .stride = conv->pixel_stride},
                            .rows = columns.end - columns.begin,
                            .end = conv->out_channels,
                            .c = data->y + pixel * data->pitch,
                            .c_stride = across->stride * data->pitch,
                            .epilogue = sn__conv_epilogue_at(data, pixel, 0),
                            .scratch = tile->scratch};
      task.epilogue.residual_stride *= across->stride;
      sn__gemm(&task);
    }
  }
}

bool sn__conv_plan_disjoint(sn__op *op, sn__conv *conv) {
  disjoint *d = sn__op_table(op, 1, sizeof *d);
  if (!d || !sn__conv_need_channels_last(op, conv)) return false;
  const sn__geometry *g = &conv->geometry;
  const int64_t width = g->axes[SN__WIDTH].in, pixels = sn__even_size(width, MOST_PIXELS);
  *d = (disjoint){.layout = sn__gemm_layout_for(op->isa, conv->group_in, conv->group_out),
                  .pieces = sn__ceil_div(width, pixels)};
  d->layout = sn__gemm_layout_narrowed(d->layout, op->in[SN__CONV_W].fits);
  op->scratch_bytes = sn__gemm_widening_bytes(&d->layout, pixels);
  sn__op_stage(op, g->batch * g->in_pixels / width * d->pieces,
               (double)g->taps * (sn__gemm_cycles(&d->layout, pixels, conv->group_out) +
                                  conv->epilogue_cycles * (double)(pixels * conv->group_out)));
  op->name = "conv_transpose.disjoint";
  conv->plan = d;
  conv->run = run;
  const sn__matrix_weights weights = {.from = conv->weights,
                                      .layout = d->layout,
                                      .groups = 1,
                                      .in = conv->group_in,
                                      .out = conv->group_out,
                                      .block = conv->group_out,
                                      .tap_sets = g->taps,
                                      .depth_taps = 1,
                                      .column_taps = 1,
                                      .set_stride = conv->weights.tap};
  return sn__op_pack(op, SN__CONV_W, &sn__matrix_weights_class, &weights, sizeof weights);
}
