/* A unit samples the windows of a block of pixels into scratch, for one group, and multiplies them by some
 * columns of the packed weights. Neighbouring units share the samples. */
#include "kernels/ops/conv/deformable.h"
#include "kernels/ops/conv/weights.h"
#include "kernels/simd/resample.h"

#include <string.h>

enum {
  MOST_PIXELS = 4 * SN__GEMM_ROW_STEP,
  MOST_SAMPLES = 64 * 1024, /* floats that stay in L2 beside the weights */
  UNIT_CYCLES = 400000,
  PLACE_CYCLES = 30, /* to work out the corners of one tap */
  MOST_CORNERS = 1 << SN_MAX_WINDOW_RANK
};

typedef struct deformable {
  sn__geometry geometry;
  sn__gemm_layout layout; /* of one group */
  int64_t group_in, offset_group_in;
  int64_t pixels, pixel_blocks; /* to a unit, and to an image */
  int64_t columns, column_blocks;
} deformable;

/* Checks an input that has `per_tap` values for each tap, offset group and pixel of the result. */
static bool check_field(sn__op *op, int index, const char *name, int64_t per_tap) {
  const sn__deformable_params *p = op->params;
  const sn__geometry *g = &((const deformable *)op->state)->geometry;
  sn_shape expected = sn__geometry_output(g, sn__size_mul(p->offset_groups, g->taps * per_tap), SN_NCHW);
  if (!op->in[index].dtype || sn__shape_equal(&op->in[index].shape, &expected)) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s should be %s, and is %s", name, sn__shape_text(&expected).text,
                    sn__shape_text(&op->in[index].shape).text);
}

static bool check(sn__op *op, sn__geometry *g) {
  static const char *const names[SN__DEFORMABLE_INPUTS] = {"x", "w", "the offsets", "the bias", "the mask"};
  const sn__deformable_params *p = op->params;
  const sn_shape *x = &op->in[SN__DEFORMABLE_X].shape, *w = &op->in[SN__DEFORMABLE_W].shape;
  const sn__operand *bias = &op->in[SN__DEFORMABLE_BIAS];
  for (int i = 0; i < SN__DEFORMABLE_INPUTS; i++)
    if (!sn__op_expect_type(op, i, names[i], SN__SINGLES)) return false;
  if (w->rank != x->rank)
    return sn__reject(op, SN_ERROR_SHAPE, "x has rank %d, but w is %s", x->rank, sn__shape_text(w).text);
  if (!sn__window_resolve(op, &p->window, x, SN_NHWC, w->dims + 2, false, g)) return false;
  if (p->groups < 1 || w->dims[1] < 1 || sn__size_mul(w->dims[1], p->groups) != g->channels ||
      w->dims[0] % p->groups)
    return sn__reject(op, SN_ERROR_SHAPE,
                      "w is %s, which does not suit %" PRId64 " channels in %" PRId64 " groups",
                      sn__shape_text(w).text, g->channels, p->groups);
  if (p->offset_groups < 1 || g->channels % p->offset_groups)
    return sn__reject(op, SN_ERROR_SHAPE, "%" PRId64 " channels do not make %" PRId64 " offset groups",
                      g->channels, p->offset_groups);
  if (bias->dtype && !sn__shape_equal(&bias->shape, &SN_SHAPE(w->dims[0])))
    return sn__reject(op, SN_ERROR_SHAPE, "the bias should be a vector of %" PRId64 ", and is %s", w->dims[0],
                      sn__shape_text(&bias->shape).text);
  return check_field(op, SN__DEFORMABLE_OFFSETS, "the offsets", g->rank) &&
         check_field(op, SN__DEFORMABLE_MASK, "the mask", 1);
}

static bool plan(sn__op *op) {
  const sn__deformable_params *p = op->params;
  deformable *d = op->state;
  const sn__geometry *g = &d->geometry;
  if (!check(op, &d->geometry)) return false;
  int64_t filters = op->in[SN__DEFORMABLE_W].shape.dims[0], group_out = filters / p->groups;
  if (!sn__op_output(op, 0, op->in[SN__DEFORMABLE_X].given, sn__geometry_output(g, filters, SN_NHWC)))
    return false;
  if (op->out[0].count == 0) return true;

  d->group_in = g->channels / p->groups;
  d->offset_group_in = g->channels / p->offset_groups;
  int64_t depth = g->taps * d->group_in;
  d->layout = sn__gemm_layout_for(op->isa, depth, group_out);
  d->pixels = sn__min(sn__round_up(MOST_SAMPLES / depth / 2 + 1, SN__GEMM_ROW_STEP), MOST_PIXELS);
  d->pixels = sn__min(d->pixels, g->out_pixels);
  d->pixel_blocks = sn__ceil_div(g->out_pixels, d->pixels);
  double panel_cycles = sn__gemm_cycles(&d->layout, d->pixels, d->layout.panel);
  d->columns = sn__min(group_out, sn__max(1, (int64_t)(UNIT_CYCLES / (panel_cycles + 1))) * d->layout.panel);
  d->column_blocks = sn__ceil_div(group_out, d->columns);
  op->scratch_bytes = d->pixels * depth * (int64_t)sizeof(float);
  op->flops = 2 * (double)op->out[0].count * (double)depth;
  double sampling = (double)d->pixels * (PLACE_CYCLES * (double)g->taps + 0.5 * (double)depth);
  sn__op_stage(op, g->batch * d->pixel_blocks * p->groups * d->column_blocks,
               sampling / (double)d->column_blocks + sn__gemm_cycles(&d->layout, d->pixels, d->columns));

  const sn__matrix_weights weights = {
      .from = {.group = group_out * depth, .out = depth, .in = g->taps, .tap = 1},
      .layout = d->layout,
      .groups = p->groups,
      .in = d->group_in,
      .out = group_out,
      .block = group_out,
      .tap_sets = 1,
      .depth_taps = g->taps,
      .column_taps = 1};
  return sn__op_pack(op, SN__DEFORMABLE_W, &sn__matrix_weights_class, &weights, sizeof weights);
}

/* One tap of each pixel of a block: the corners around the place that it reads, and their weights. */
typedef struct corners {
  int64_t offsets[MOST_PIXELS * MOST_CORNERS];
  float weights[MOST_PIXELS * MOST_CORNERS];
  bool is_outside[MOST_PIXELS];
} corners;

/* A block of pixels of one image. */
typedef struct pixel_block {
  int64_t image, first, count;
  int64_t origins[SN_MAX_WINDOW_RANK][MOST_PIXELS]; /* the coordinates of each window's first tap */
} pixel_block;

static void find_origins(const sn__geometry *g, pixel_block *b) {
  for (int64_t i = 0; i < b->count; i++) {
    int64_t rest = b->first + i;
    for (int k = SN__WIDTH; k >= SN_MAX_WINDOW_RANK - g->rank; k--) {
      b->origins[k][i] = sn__window_coordinate(&g->axes[k], rest % g->axes[k].out, 0);
      rest /= g->axes[k].out;
    }
  }
}

/* Doubles the `known` corners of a pixel along one more axis. One that is off the image gets no weight, and
 * the place of its neighbour. Returns false if both are. */
static inline bool split_corners(int64_t *offsets, float *weights, int known, double place, int64_t size,
                                 int64_t stride) {
  if (!(place > -1 && place < (double)size) || size == 0) return false;
  int64_t low = (int64_t)(place + 1) - 1;
  float fraction = (float)(place - (double)low);
  float low_weight = low < 0 ? 0 : 1 - fraction, high_weight = low + 1 < size ? fraction : 0;
  for (int k = 0; k < known; k++) {
    offsets[known + k] = offsets[k] + sn__min(low + 1, size - 1) * stride;
    weights[known + k] = weights[k] * high_weight;
    offsets[k] += sn__min(sn__max(low, 0), size - 1) * stride;
    weights[k] *= low_weight;
  }
  return true;
}

static void find_corners(const sn__tile *tile, const pixel_block *b, int64_t offset_group, int64_t tap,
                         corners *c) {
  const sn__deformable_params *p = tile->op->params;
  const sn__geometry *g = &((const deformable *)tile->op->state)->geometry;
  const float *moves = tile->in[SN__DEFORMABLE_OFFSETS], *mask = tile->in[SN__DEFORMABLE_MASK];
  int64_t field = (b->image * p->offset_groups + offset_group) * g->taps + tap, stride = g->channels;
  int count = 1 << g->rank;
  for (int64_t i = 0; i < b->count; i++) {
    c->offsets[i * count] = 0;
    c->weights[i * count] = mask ? mask[field * g->out_pixels + b->first + i] : 1;
    c->is_outside[i] = false;
  }
  for (int done = 0; done < g->rank; done++) {
    const sn__window_axis axis = g->axes[SN__WIDTH - done];
    const int64_t *origins = b->origins[SN__WIDTH - done], reach = tap % axis.kernel * axis.dilation;
    const float *move = moves + ((field + 1) * g->rank - 1 - done) * g->out_pixels + b->first;
    for (int64_t i = 0; i < b->count; i++)
      c->is_outside[i] =
          c->is_outside[i] || !split_corners(c->offsets + i * count, c->weights + i * count, 1 << done,
                                             (double)(origins[i] + reach) + move[i], axis.in, stride);
    tap /= axis.kernel;
    stride *= axis.in;
  }
}

/* Samples `channels` of one tap of each pixel. Runs of pixels that are inside the image take one call. */
static void blend_tap(const sn__tile *tile, const corners *c, int64_t count, float *y, const float *x,
                      int64_t channels) {
  const deformable *d = tile->op->state;
  sn__blend blend = {.taps = 1 << d->geometry.rank, .length = channels, .y_stride = d->layout.depth};
  for (int64_t i = 0; i < count; i += blend.runs + 1) {
    for (blend.runs = 0; i + blend.runs < count && !c->is_outside[i + blend.runs];) blend.runs++;
    blend.offsets = c->offsets + i * blend.taps;
    blend.weights = c->weights + i * blend.taps;
    if (blend.runs) sn__resample_kernels_for(tile->op->isa)->blend(y + i * blend.y_stride, x, &blend);
    if (i + blend.runs < count)
      memset(y + (i + blend.runs) * blend.y_stride, 0, (size_t)channels * sizeof *y);
  }
}

static void sample(const sn__tile *tile, pixel_block *b, int64_t group) {
  const deformable *d = tile->op->state;
  const sn__geometry *g = &d->geometry;
  const float *image = (const float *)tile->in[SN__DEFORMABLE_X] + b->image * g->in_pixels * g->channels;
  int64_t first = group * d->group_in, limit = first + d->group_in;
  corners c;
  find_origins(g, b);
  for (int64_t channel = first, end; channel < limit; channel = end) {
    int64_t offset_group = channel / d->offset_group_in;
    end = sn__min((offset_group + 1) * d->offset_group_in, limit);
    for (int64_t tap = 0; tap < g->taps; tap++) {
      find_corners(tile, b, offset_group, tap, &c);
      blend_tap(tile, &c, b->count, (float *)tile->scratch + tap * d->group_in + channel - first,
                image + channel, end - channel);
    }
  }
}

static void run(const sn__tile *tile) {
  const sn__deformable_params *p = tile->op->params;
  const deformable *d = tile->op->state;
  const float *bias = tile->in[SN__DEFORMABLE_BIAS];
  int64_t out_pixels = d->geometry.out_pixels, group_out = d->layout.columns, filters = group_out * p->groups;
  pixel_block b;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    int64_t column = unit % d->column_blocks * d->columns, group = unit / d->column_blocks % p->groups;
    int64_t block = unit / d->column_blocks / p->groups;
    b.image = block / d->pixel_blocks;
    b.first = block % d->pixel_blocks * d->pixels;
    b.count = sn__min(d->pixels, out_pixels - b.first);
    if (unit == tile->begin || column == 0) sample(tile, &b, group);
    sn__gemm(&(sn__gemm_task){
        .layout = &d->layout,
        .packed = (const float *)tile->in[SN__DEFORMABLE_W] + group * sn__gemm_packed_count(&d->layout),
        .a = {tile->scratch, d->layout.depth},
        .rows = b.count,
        .begin = column,
        .end = sn__min(column + d->columns, group_out),
        .c = (float *)tile->out[0] + (b.image * out_pixels + b.first) * filters + group * group_out,
        .c_stride = filters,
        .epilogue = {.bias = bias ? bias + group * group_out : NULL}});
  }
}

const sn__op_class sn__deformable_class = {.name = "conv.deformable",
                                           .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                           .optional_inputs =
                                               SN__BIT(SN__DEFORMABLE_BIAS) | SN__BIT(SN__DEFORMABLE_MASK),
                                           .state_size = sizeof(deformable),
                                           .plan = plan,
                                           .run = run};
