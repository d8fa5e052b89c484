/* Max pooling of regions, as in Fast R-CNN. A unit is one bin of one region, in a block of channels. */
#include "kernels/ops/pool/pool.h"
#include "kernels/simd/pool.h"

#include <math.h>
#include <string.h>

enum {
  ROI_FIELDS = 5,
  UNIT_ELEMENTS = 1 << 20, /* under the largest bin, which makes a short tile */
  FEWEST_CHANNELS = 16     /* a cache line of them */
};

/* A corner is brought within this many pixels of the origin, which no float counts exactly anyway. */
#define FARTHEST 0x1p40F

typedef struct roi_plan {
  int64_t block, blocks; /* of channels */
} roi_plan;

static bool plan(sn__op *op) {
  const sn__roi_pool_params *p = op->params;
  const sn_shape *x = &op->in[0].shape, *rois = &op->in[1].shape;
  roi_plan *r = op->state;
  if (!sn__op_expect_type(op, 0, "x", SN__SINGLES) || !sn__op_expect_type(op, 1, "rois", SN__SINGLES))
    return false;
  if (x->rank != 4) return sn__reject(op, SN_ERROR_SHAPE, "x should have rank 4, and has rank %d", x->rank);
  if (rois->rank != 2 || rois->dims[1] != ROI_FIELDS)
    return sn__reject(op, SN_ERROR_SHAPE, "rois should be regions x 5, and is %s", sn__shape_text(rois).text);
  if (p->height < 1 || p->width < 1)
    return sn__reject(op, SN_ERROR_ARGUMENT, "there cannot be %" PRId64 "x%" PRId64 " bins", p->height,
                      p->width);
  int64_t channels = x->dims[3];
  if (!sn__op_output(op, 0, op->in[0].given, SN_SHAPE(rois->dims[0], p->height, p->width, channels)))
    return false;
  if (op->out[0].count == 0) return true;
  int64_t largest_bin = (x->dims[1] / p->height + 2) * (x->dims[2] / p->width + 2);
  r->block = sn__min(channels, sn__round_up(UNIT_ELEMENTS / largest_bin + 1, FEWEST_CHANNELS));
  r->blocks = sn__ceil_div(channels, r->block);
  sn__op_stage(op, op->out[0].count / channels * r->blocks,
               150 + 0.1 * (double)largest_bin * (double)r->block);
  return true;
}

/* Bin `index` of `bins` between two corners, which are both inside the region, on an axis of `size`. */
static sn__span bin_span(float low, float high, int64_t index, int64_t bins, int64_t size) {
  int64_t first = (int64_t)fminf(fmaxf(roundf(low), -FARTHEST), FARTHEST);
  int64_t last = (int64_t)fminf(fmaxf(roundf(high), -FARTHEST), FARTHEST);
  float length = (float)sn__max(last - first + 1, 1) / (float)bins;
  int64_t begin = first + (int64_t)floorf((float)index * length);
  int64_t end = first + (int64_t)ceilf((float)(index + 1) * length);
  return (sn__span){sn__min(sn__max(begin, 0), size), sn__min(sn__max(end, 0), size)};
}

static void run(const sn__tile *tile) {
  const sn__roi_pool_params *p = tile->op->params;
  const roi_plan *r = tile->op->state;
  const int64_t *dims = tile->op->in[0].shape.dims, channels = dims[3];
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t bin = unit / r->blocks, channel = unit % r->blocks * r->block;
    const float *roi = (const float *)tile->in[1] + bin / (p->height * p->width) * ROI_FIELDS;
    if (!(roi[0] >= 0 && (double)roi[0] < (double)dims[0])) {
      sn__tile_fail(tile, SN_ERROR_RANGE, "a region is in image %g, but there are %" PRId64, roi[0], dims[0]);
      return;
    }
    sn__span rows =
        bin_span(roi[2] * p->scale, roi[4] * p->scale, bin / p->width % p->height, p->height, dims[1]);
    sn__span columns = bin_span(roi[1] * p->scale, roi[3] * p->scale, bin % p->width, p->width, dims[2]);
    sn__pooling fold = {.pixels = 1,
                        .channels = sn__min(r->block, channels - channel),
                        .outer = {rows.end - rows.begin, dims[2] * channels},
                        .inner = {columns.end - columns.begin, channels}};
    float *y = (float *)tile->out[0] + bin * channels + channel;
    int64_t corner = ((int64_t)roi[0] * dims[1] + rows.begin) * dims[2] + columns.begin;
    if (fold.outer.count > 0 && fold.inner.count > 0)
      sn__pool_kernels_for(tile->op->isa)
          ->fold[SN__POOLING_MAX](&fold, (const float *)tile->in[0] + corner * channels + channel, y);
    else
      memset(y, 0, (size_t)fold.channels * sizeof *y);
  }
}

const sn__op_class sn__roi_pool_class = {
    .name = "max_roi_pool", .flags = SN__OP_WIDENS, .state_size = sizeof(roi_plan), .plan = plan, .run = run};
