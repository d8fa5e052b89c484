#include "kernels/ops/backward/backward.h"

#include <string.h>

static bool plan(sn__op *op) {
  const sn__patches_params *p = op->params;
  int64_t taps = p->geometry.taps, channels = p->geometry.channels;
  sn__op_stage(op, p->count, 50 + (double)taps * (8 * (double)p->groups + (double)channels));
  return sn__op_output(op, 0, SN_F32,
                       SN_SHAPE(p->groups, p->count, sn__size_mul(taps, channels / p->groups)));
}

/* Spreads one pixel over the groups. A NULL pixel is padding. */
static void copy_pixel(const sn__patches_params *p, int64_t channels, float *to, const float *from) {
  int64_t step = p->layout == SN_NHWC ? 1 : p->geometry.in_pixels;
  for (int64_t group = 0; group < p->groups; group++) {
    float *patch = to + group * p->count * p->geometry.taps * channels;
    if (from && step == 1 && channels >= 8)
      memcpy(patch, from + group * channels, (size_t)channels * sizeof(float));
    else
      for (int64_t c = 0; c < channels; c++) patch[c] = from ? from[(group * channels + c) * step] : 0;
  }
}

static int64_t source(const sn__window_axis *axis, int64_t output, int64_t tap) {
  return sn__window_source(sn__window_coordinate(axis, output, tap), axis->in, SN__FILL_ZERO);
}

static void run(const sn__tile *tile) {
  const sn__patches_params *p = tile->op->params;
  const sn__geometry *g = &p->geometry;
  const sn__window_axis *depth = g->axes, *height = depth + SN__HEIGHT, *width = depth + SN__WIDTH;
  int64_t channels = g->channels / p->groups, pitch = p->layout == SN_NHWC ? g->channels : 1;
  float *to = (float *)tile->out[0] + tile->begin * g->taps * channels;
  for (int64_t window = p->first + tile->begin; window < p->first + tile->end; window++) {
    const float *image = (const float *)tile->in[0] + window / g->out_pixels * g->in_pixels * g->channels;
    int64_t row = window / width->out, column = window % width->out;
    for (int64_t i = 0; i < depth->kernel; i++)
      for (int64_t j = 0; j < height->kernel; j++) {
        int64_t z = source(depth, row / height->out % depth->out, i);
        int64_t y = source(height, row % height->out, j);
        for (int64_t k = 0; k < width->kernel; k++, to += channels) {
          int64_t x = source(width, column, k);
          bool inside = z >= 0 && y >= 0 && x >= 0;
          copy_pixel(p, channels, to, inside ? image + ((z * height->in + y) * width->in + x) * pitch : NULL);
        }
      }
  }
}

static const sn__op_class patches_class = {
    .name = "patches", .flags = SN__OP_WIDENS, .plan = plan, .run = run};

sn_tensor *sn__patches(sn_scope *scope, sn_tensor *x, const sn__patches_params *params) {
  return sn__submit(scope, &patches_class, params, sizeof *params, SN__INPUTS(x));
}
