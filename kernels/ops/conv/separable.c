#include "kernels/ops/conv/separable.h"
#include "kernels/ops/conv/algorithm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/depthwise.h"

enum {
  CHUNK_PIXELS = 112,             /* half as many are enough for a product to run at speed */
  UNIT_CYCLES = 30000,            /* small enough for the threads to end together */
  EXPANDING_UNIT_CYCLES = 800000, /* the rows at a unit's edges are expanded twice, so these are tall */
  LINE = 16                       /* floats */
};

typedef struct separable {
  sn__geometry geometry; /* of the depthwise step, apart from its channels */
  bool expands, projects;
  int64_t x_pitch;
  sn__gemm_layout expand, project;
  sn__depthwise shape;
  int64_t bands; /* to an image */
  int64_t chunk; /* output rows at a time */
  int64_t span;  /* the input rows under a chunk, which is the size of the ring of expanded rows */
} separable;

static int input_of(sn__separable_step step, int index) {
  return (int)step * SN__CONV_INPUTS + index;
}

static int64_t rows_under(const sn__window_axis *down, int64_t rows) {
  return (rows - 1) * down->stride + sn__window_extent(down);
}

/* One thread's way down a band. */
typedef struct descent {
  const separable *plan;
  sn__isa isa;
  const float *weights[SN__SEPARABLE_STEPS];
  sn__conv_data last; /* the result, and the epilogue that leads to it */
  sn__epilogue expand, depthwise;
  const float *x; /* the image */
  float *ring, *filtered;
  const float **rows;
  int64_t expanded; /* the input row up to which the ring has been filled */
} descent;

static void multiply(const sn__gemm_layout *layout, const float *weights, sn__gemm_rows a, int64_t pixels,
                     const sn__epilogue *epilogue, float *c, int64_t c_stride) {
  sn__gemm(&(sn__gemm_task){.layout = layout,
                            .packed = weights,
                            .a = a,
                            .rows = pixels,
                            .end = layout->columns,
                            .c = c,
                            .c_stride = c_stride,
                            .epilogue = *epilogue});
}

/* Lists the input rows [begin, end) for the depthwise step, and first expands those that are new. */
static void gather_rows(descent *d, int64_t begin, int64_t end) {
  const separable *s = d->plan;
  const int64_t height = s->geometry.axes[SN__HEIGHT].in, width = s->shape.in_width;
  const int64_t in_row = width * s->x_pitch, ring_row = width * s->shape.in_pitch;
  for (int64_t y = sn__max(d->expanded, begin); s->expands && y < sn__min(end, height); y = d->expanded) {
    const int64_t slot = y % s->span, count = sn__min(sn__min(end, height) - y, s->span - slot);
    multiply(&s->expand, d->weights[SN__EXPAND],
             (sn__gemm_rows){.data = d->x + y * in_row, .stride = s->x_pitch}, count * width, &d->expand,
             d->ring + slot * ring_row, s->shape.in_pitch);
    d->expanded = y + count;
  }
  for (int64_t y = begin; y < end; y++)
    d->rows[y - begin] = y < 0 || y >= height ? NULL
                         : s->expands         ? d->ring + y % s->span * ring_row
                                              : d->x + y * in_row;
}

static void run_chunk(descent *d, int64_t image, int64_t y, int64_t rows) {
  const separable *s = d->plan;
  const sn__window_axis *down = &s->geometry.axes[SN__HEIGHT];
  const int64_t top = sn__window_coordinate(down, y, 0);
  const int64_t pixel = (image * down->out + y) * s->shape.out_width, pixels = rows * s->shape.out_width;
  float *result = d->last.y + pixel * d->last.pitch, *filtered = s->projects ? d->filtered : result;
  gather_rows(d, top, top + rows_under(down, rows));

  sn__depthwise shape = s->shape;
  if (!s->projects) shape.out_pitch = d->last.pitch;
  shape.out_row_pitch = shape.out_width * shape.out_pitch;
  sn__epilogue rest = d->depthwise;
  rest.bias = NULL;
  const bool finished = sn__conv_only_clamps(&rest, &shape.low, &shape.high);
  sn__depthwise_kernels_for(d->isa)->run(&shape, d->rows, d->weights[SN__DEPTHWISE], d->depthwise.bias,
                                         filtered, rows);
  if (!finished) sn__epilogue_apply(d->isa, &rest, filtered, shape.out_pitch, pixels, 0, shape.channels);
  if (!s->projects) return;
  const sn__epilogue epilogue = sn__conv_epilogue_at(&d->last, pixel, 0);
  multiply(&s->project, d->weights[SN__PROJECT], (sn__gemm_rows){.data = filtered, .stride = shape.out_pitch},
           pixels, &epilogue, result, d->last.pitch);
}

static sn__epilogue epilogue_of(const sn__tile *tile, sn__separable_step step) {
  const sn__operand *residual = &tile->op->in[input_of(step, SN__CONV_RESIDUAL)];
  const int64_t columns = residual->dtype ? residual->shape.dims[3] : 0;
  return (sn__epilogue){.bias = tile->in[input_of(step, SN__CONV_BIAS)],
                        .residual = tile->in[input_of(step, SN__CONV_RESIDUAL)],
                        .residual_stride = residual->pitch,
                        .residual_columns = columns,
                        .activation = ((const sn__separable_params *)tile->op->params)->activations[step],
                        .slope = tile->in[input_of(step, SN__CONV_SLOPE)],
                        .after = tile->in[input_of(step, SN__CONV_AFTER)],
                        .after_stride = tile->op->in[input_of(step, SN__CONV_W)].shape.dims[0]};
}

/* The floats of scratch before the filtered rows, and before the list of rows. */
static int64_t ring_count(const separable *s) {
  return s->expands ? sn__size_mul(s->span, sn__round_up(s->shape.in_width * s->shape.in_pitch, LINE)) : 0;
}

static int64_t buffer_count(const separable *s) {
  const int64_t filtered = s->projects ? s->chunk * s->shape.out_width * s->shape.out_pitch : 0;
  return sn__size_add(ring_count(s), sn__round_up(filtered, LINE));
}

static void run(const sn__tile *tile) {
  const separable *s = tile->op->state;
  const sn__geometry *g = &s->geometry;
  const float *x = tile->in[input_of(s->expands ? SN__EXPAND : SN__DEPTHWISE, SN__CONV_X)];
  float *scratch = tile->scratch;
  descent d = {
      .plan = s,
      .isa = tile->op->isa,
      .last = {.y = tile->out[0], .pitch = tile->op->pitch, .epilogue = epilogue_of(tile, SN__PROJECT)},
      .expand = epilogue_of(tile, SN__EXPAND),
      .depthwise = epilogue_of(tile, SN__DEPTHWISE),
      .ring = scratch,
      .filtered = scratch + ring_count(s),
      .rows = (const float **)(scratch + buffer_count(s))};
  for (int step = 0; step < SN__SEPARABLE_STEPS; step++)
    d.weights[step] = tile->in[input_of(step, SN__CONV_W)];

  /* The bands of one image that follow each other are one descent. */
  for (int64_t unit = tile->begin, end; unit < tile->end; unit = end) {
    const int64_t image = unit / s->bands, height = g->axes[SN__HEIGHT].out;
    end = sn__min(tile->end, (image + 1) * s->bands);
    const int64_t bottom = sn__even_part(height, s->bands, end - 1 - image * s->bands).end;
    d.x = x + image * g->in_pixels * s->x_pitch;
    const int64_t top = sn__even_part(height, s->bands, unit - image * s->bands).begin;
    const sn__window_axis *down = &g->axes[SN__HEIGHT];
    const bool has_ring = top > 0 && sn__scratch_carries_over(tile, unit);
    d.expanded = has_ring ? sn__max(sn__window_coordinate(down, top - 1, down->kernel - 1) + 1, 0) : 0;
    const int64_t chunk = sn__even_size(bottom - top, s->chunk);
    for (int64_t y = top; y < bottom; y += chunk) run_chunk(&d, image, y, sn__min(chunk, bottom - y));
  }
}

static bool has_shape(const sn__op *op, int index, sn_shape shape) {
  return !op->in[index].dtype ||
         (op->in[index].dtype == SN_F32 && sn__shape_equal(&op->in[index].shape, &shape));
}

/* Whether a step's weights and vectors suit each other, where a filter reads `depth` channels. */
static bool step_fits(const sn__op *op, sn__separable_step step, int64_t depth) {
  const sn__operand *w = &op->in[input_of(step, SN__CONV_W)];
  const int64_t *dims = w->shape.dims;
  const sn_shape filters =
      step == SN__DEPTHWISE ? SN_SHAPE(depth, 1, dims[2], dims[3]) : SN_SHAPE(dims[0], depth, 1, 1);
  return w->count && !sn__activation_fault(((const sn__separable_params *)op->params)->activations[step]) &&
         has_shape(op, input_of(step, SN__CONV_W), filters) &&
         has_shape(op, input_of(step, SN__CONV_BIAS), SN_SHAPE(dims[0])) &&
         has_shape(op, input_of(step, SN__CONV_SLOPE), SN_SHAPE(dims[0])) &&
         has_shape(op, input_of(step, SN__CONV_AFTER), SN_SHAPE(2, dims[0])) &&
         (step == SN__PROJECT || !op->in[input_of(step, SN__CONV_RESIDUAL)].dtype);
}

static bool check(sn__op *op, separable *s) {
  const sn_shape *expand = &op->in[input_of(SN__EXPAND, SN__CONV_W)].shape;
  const sn_shape *depthwise = &op->in[input_of(SN__DEPTHWISE, SN__CONV_W)].shape;
  const sn_shape *project = &op->in[input_of(SN__PROJECT, SN__CONV_W)].shape;
  const sn__operand *x = &op->in[input_of(s->expands ? SN__EXPAND : SN__DEPTHWISE, SN__CONV_X)];
  const int residual = input_of(SN__PROJECT, SN__CONV_RESIDUAL);
  const int64_t channels = x->shape.dims[3], wide = s->expands ? expand->dims[0] : channels;
  const int64_t out = s->projects ? project->dims[0] : wide;
  if (x->dtype != SN_F32 || x->shape.rank != 4 || !x->count ||
      (s->expands && !step_fits(op, SN__EXPAND, channels)) || !step_fits(op, SN__DEPTHWISE, wide) ||
      (s->projects && !step_fits(op, SN__PROJECT, wide)))
    return sn__reject(op, SN_ERROR_SHAPE, "its steps do not fit together");
  if (!sn__window_resolve(op, &((const sn__separable_params *)op->params)->window, &x->shape, SN_NHWC,
                          depthwise->dims + 2, false, &s->geometry))
    return false;
  if (!has_shape(op, residual,
                 sn__geometry_output(&s->geometry, sn__min(op->in[residual].shape.dims[3], out), SN_NHWC)))
    return sn__reject(op, SN_ERROR_SHAPE, "the residual does not fit the result");
  return sn__op_output(op, 0, SN_F32, sn__geometry_output(&s->geometry, out, SN_NHWC));
}

/* Packs a step's weights as sn__conv_class would, and counts its work on `pixels` of each image. */
static bool plan_step(sn__op *op, sn__separable_step step, sn__gemm_layout *layout, int64_t pixels,
                      double *cycles) {
  const int index = input_of(step, SN__CONV_W);
  const int64_t count = op->in[index].count, out = op->in[index].shape.dims[0], depth = count / out;
  const sn_activation activation = ((const sn__separable_params *)op->params)->activations[step];
  op->flops += 2 * (double)op->out[0].shape.dims[0] * (double)pixels * (double)count;
  *cycles += (double)pixels * (double)out * sn__activation_cycles(activation);
  if (step == SN__DEPTHWISE) {
    *cycles += (double)pixels * (double)out * sn__depthwise_cycles(depth);
    const sn__depthwise_weights weights = {
        .channel_stride = depth, .tap_stride = 1, .channels = out, .taps = depth};
    return sn__op_pack(op, index, &sn__depthwise_weights_class, &weights, sizeof weights);
  }
  *layout = sn__gemm_layout_for(op->isa, depth, out);
  *cycles += sn__gemm_cycles(layout, pixels, out);
  const sn__matrix_weights weights = {.from = {.group = count, .out = depth, .in = 1, .tap = 1},
                                      .layout = *layout,
                                      .groups = 1,
                                      .in = depth,
                                      .out = out,
                                      .block = out,
                                      .tap_sets = 1,
                                      .depth_taps = 1,
                                      .column_taps = 1};
  return sn__op_pack(op, index, &sn__matrix_weights_class, &weights, sizeof weights);
}

/* Pixels that are a multiple of a kilobyte apart would crowd a few sets of L1, and halve the depthwise step's
 * speed. */
static int64_t scratch_pitch(int64_t channels) {
  enum { VECTOR = 8, KILOBYTE = 256 /* floats */ };
  const int64_t pitch = sn__round_up(channels, VECTOR);
  return pitch % KILOBYTE ? pitch : pitch + LINE;
}

static bool plan(sn__op *op) {
  separable *s = op->state;
  s->expands = op->in[input_of(SN__EXPAND, SN__CONV_W)].dtype;
  s->projects = op->in[input_of(SN__PROJECT, SN__CONV_W)].dtype;
  const sn__geometry *g = &s->geometry;
  double cycles = 0;
  if (!check(op, s) || (s->expands && !plan_step(op, SN__EXPAND, &s->expand, g->in_pixels, &cycles)) ||
      !plan_step(op, SN__DEPTHWISE, NULL, g->out_pixels, &cycles) ||
      (s->projects && !plan_step(op, SN__PROJECT, &s->project, g->out_pixels, &cycles)))
    return false;

  const sn__window_axis *down = &g->axes[SN__HEIGHT], *across = &g->axes[SN__WIDTH];
  const int64_t wide = op->in[input_of(SN__DEPTHWISE, SN__CONV_W)].shape.dims[0];
  sn__operand *x = &op->in[input_of(s->expands ? SN__EXPAND : SN__DEPTHWISE, SN__CONV_X)];
  s->x_pitch = x->pitch;
  s->shape = (sn__depthwise){.channels = wide,
                             .kernel_rows = down->kernel,
                             .row_stride = down->stride,
                             .row_dilation = down->dilation,
                             .kernel_width = across->kernel,
                             .stride = across->stride,
                             .dilation = across->dilation,
                             .pad = across->pad_begin,
                             .in_width = across->in,
                             .out_width = across->out,
                             .in_pitch = s->expands ? scratch_pitch(wide) : s->x_pitch,
                             .out_pitch = scratch_pitch(wide)};
  s->chunk = sn__min(sn__max(CHUNK_PIXELS / across->out, 1), down->out);
  s->span = rows_under(down, s->chunk);
  const double bands = 1 + cycles / (s->expands ? EXPANDING_UNIT_CYCLES : UNIT_CYCLES);
  const int64_t chunks = sn__ceil_div(down->out, sn__ceil_div(s->chunk, 2));
  s->bands = sn__min(sn__round_up(bands < (double)chunks ? (int64_t)bands : chunks, op->threads), down->out);
  sn__op_stage(op, g->batch * s->bands, cycles / (double)s->bands);
  op->scratch_bytes =
      sn__size_add(sn__size_mul(buffer_count(s), sizeof(float)), s->span * (int64_t)sizeof(float *));
  op->takes_pitch = x->takes_pitch = op->in[input_of(SN__PROJECT, SN__CONV_RESIDUAL)].takes_pitch = true;
  return true;
}

const sn__op_class sn__separable_class = {.name = "conv.separable",
                                          .flags = SN__OP_IS_PRODUCT,
                                          .optional_inputs =
                                              ~SN__BIT(SN__DEPTHWISE * SN__CONV_INPUTS + SN__CONV_W),
                                          .state_size = sizeof(separable),
                                          .plan = plan,
                                          .run = run};
