/* Instance, group and batch normalisation, in three steps: measure the moments of each channel of each piece
 * of the tensor, merge them into an affine map for each channel, and apply that to the pieces.
 *
 * Each step is a stage. But where a piece holds all that its statistics need, one unit takes all three steps
 * while the piece is in the cache, and what they hand on lives in the scratch. */
#include "kernels/dispatch/axes.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/simd/activation.h"
#include "kernels/simd/norm.h"

#include <math.h>

enum { MEAN = SN__NORM_INPUTS, VARIANCE };
enum { MEASURE, MERGE, APPLY };

enum {
  PIECE_ELEMENTS = 32 * 1024, /* so that it is still in L2 when it is read again */
  WIDEST_VECTOR = 16,
  NARROWEST_ROW = 64, /* with channels last, narrower pixels are put abreast */
  FEWEST_ROWS = 64,   /* of a piece, to repay merging its moments in f64 */
  /* A set that shares statistics is one unit if it has up to so many pieces' worth of elements: more where
   * there are enough sets to keep the threads busy. */
  ENOUGH_SETS = 8,
  PIECES_AMONG_MANY = 32,
  PIECES_AMONG_FEW = 2
};

enum { AFFINE_PARTS = 3 }; /* the arrays of an sn__affine */

/* A slice is a sample, or with channels last a whole run of samples. A piece is a band of a slice's pixels,
 * in a span of its channels. */
typedef struct channel_state {
  bool channels_last, fused, activates;
  int first_step;
  int64_t channels, group; /* the channels in a group */
  int64_t slices, slices_in_run, runs;
  int64_t pixels, all_pixels; /* of a full slice, and of the tensor */
  int64_t band, bands, span, spans;
  int64_t abreast; /* with channels last, the pixels that make one row, so that few channels fill vectors */
  float low, high;
} channel_state;

static void cut_channels_last(channel_state *s) {
  while (s->channels < NARROWEST_ROW &&
         (s->abreast * s->channels % WIDEST_VECTOR || s->abreast * s->channels < NARROWEST_ROW))
    s->abreast *= 2;
  if (s->pixels < 4 * s->abreast) s->abreast = 1;
  int64_t rows = sn__min(sn__max(PIECE_ELEMENTS / (s->abreast * s->channels), FEWEST_ROWS), SN__MOMENT_ROWS);
  s->band = rows * s->abreast;
  s->span = s->channels;
  s->fused = s->pixels <= s->band;
}

static void cut_channels_first(channel_state *s) {
  int64_t set = s->group * s->pixels, sets = s->slices * (s->channels / s->group);
  s->fused = s->slices_in_run == 1 &&
             set <= (sets >= ENOUGH_SETS ? PIECES_AMONG_MANY : PIECES_AMONG_FEW) * PIECE_ELEMENTS;
  s->band = s->fused ? s->pixels : sn__min(s->pixels, PIECE_ELEMENTS);
  int64_t step = s->fused ? s->group : 1;
  s->span = sn__min(sn__max(PIECE_ELEMENTS / 8 / (step * s->band), 1) * step, s->channels);
}

static void add_stages(sn__op *op, channel_state *s, sn_activation activation) {
  int64_t pieces = s->slices * s->bands * s->spans, row = s->abreast * s->channels;
  int64_t affine_bytes = AFFINE_PARTS * row * (int64_t)sizeof(float);
  int64_t moments_bytes = s->channels * (int64_t)sizeof(sn__moments);
  double elements = (double)(sn__min(s->band, s->pixels) * s->span);
  double measure = 0.2 * elements + 10 * (double)s->span;
  double apply = (0.4 + (s->activates ? sn__activation_cycles(activation) : 0)) * elements;
  op->scratch_bytes = s->abreast > 1 ? s->abreast * moments_bytes : 0;
  if (s->fused) {
    op->scratch_bytes += moments_bytes + affine_bytes;
    sn__op_stage(op, pieces, measure + 30 * (double)s->span + apply);
    return;
  }
  int64_t parts = s->first_step == MEASURE ? s->bands : 0;
  op->workspace_bytes =
      s->slices * parts * moments_bytes + s->runs * affine_bytes + WIDEST_VECTOR * (int64_t)sizeof(float);
  if (parts) sn__op_stage(op, pieces, measure);
  sn__op_stage(op, s->runs * (s->channels / s->group),
               (double)(s->group * (30 + 6 * s->slices_in_run * parts)));
  sn__op_stage(op, pieces, apply);
}

static bool check(sn__op *op, int64_t *channels) {
  const sn__channel_norm_params *p = op->params;
  const sn_shape *shape = &op->in[SN__NORM_X].shape;
  if (!sn__check_norm(op, p->epsilon, p->activation)) return false;
  if (shape->rank < 2)
    return sn__reject(op, SN_ERROR_SHAPE, "x needs a batch axis and a channel axis, and is %s",
                      sn__shape_text(shape).text);
  *channels = shape->dims[p->layout == SN_NHWC ? shape->rank - 1 : 1];
  for (int i = SN__NORM_SCALE; i < op->input_count; i++)
    if (i != SN__NORM_RESIDUAL && op->in[i].dtype && op->in[i].count != *channels)
      return sn__reject(op, SN_ERROR_SHAPE, "x has %" PRId64 " channels but %s has %" PRId64 " values",
                        *channels, sn__norm_input_names[i], op->in[i].count);
  if (p->groups < 0 || (p->groups && *channels % p->groups))
    return sn__reject(op, SN_ERROR_SHAPE, "%" PRId64 " channels do not make %" PRId64 " equal groups",
                      *channels, p->groups);
  return p->samples >= 0 ||
         sn__reject(op, SN_ERROR_ARGUMENT, "samples should be 0 or more and is %" PRId64, p->samples);
}

static bool plan(sn__op *op) {
  const sn__channel_norm_params *p = op->params;
  const sn__operand *x = &op->in[SN__NORM_X];
  channel_state *s = op->state;
  op->name = p->samples == 1 ? "instance_norm" : "batch_norm";
  if (p->groups) op->name = "group_norm";
  if (!check(op, &s->channels) || !sn__op_output(op, 0, x->given, x->shape)) return false;
  if (x->count == 0) return true;

  int64_t batch = x->shape.dims[0], samples = p->samples ? sn__min(p->samples, batch) : batch;
  int64_t space = x->count / batch / s->channels;
  s->activates = !sn__activation_is_clamp(p->activation, &s->low, &s->high);
  s->first_step = op->input_count > MEAN ? MERGE : MEASURE;
  s->channels_last = p->layout == SN_NHWC || space == 1;
  s->group = p->groups ? s->channels / p->groups : 1;
  s->runs = sn__ceil_div(batch, samples);
  s->slices = s->channels_last ? s->runs : batch;
  s->slices_in_run = s->channels_last ? 1 : samples;
  s->pixels = s->channels_last ? samples * space : space;
  s->all_pixels = batch * space;
  s->abreast = 1;
  if (s->channels_last)
    cut_channels_last(s);
  else
    cut_channels_first(s);
  s->bands = sn__ceil_div(s->pixels, s->band);
  s->spans = sn__ceil_div(s->channels, s->span);
  add_stages(op, s, p->activation);
  return true;
}

/* The scratch starts with the moments of a row of several pixels, and the workspace with the affine maps. */
static sn__moments *moments_of(const sn__tile *tile, int64_t slice, int64_t band) {
  const channel_state *s = tile->op->state;
  int64_t row = s->abreast * s->channels;
  if (s->fused) return (sn__moments *)tile->scratch + (s->abreast > 1 ? row : 0);
  sn__moments *all =
      (sn__moments *)((float *)tile->workspace + sn__round_up(s->runs * AFFINE_PARTS * row, WIDEST_VECTOR));
  return all + (slice * s->bands + band) * s->channels;
}

/* The maps from `channel` on. */
static sn__affine affine_of(const sn__tile *tile, int64_t run, int64_t channel) {
  const channel_state *s = tile->op->state;
  int64_t row = s->abreast * s->channels;
  float *maps = s->fused ? (float *)(moments_of(tile, 0, 0) + s->channels)
                         : (float *)tile->workspace + run * AFFINE_PARTS * row;
  return (sn__affine){
      .centre = maps + channel, .factor = maps + row + channel, .offset = maps + 2 * row + channel};
}

typedef struct piece {
  int64_t slice, band, channel, channels;
  int64_t pixels; /* 0 past the end of a last run that is short */
  int64_t offset; /* of its first element */
} piece;

static piece piece_at(const channel_state *s, int64_t unit) {
  piece p = {.slice = unit / s->bands / s->spans,
             .band = unit % s->bands,
             .channel = unit / s->bands % s->spans * s->span};
  int64_t start = p.slice * s->pixels, pixel = p.band * s->band;
  p.channels = sn__min(s->span, s->channels - p.channel);
  p.pixels = sn__max(sn__min(s->band, sn__min(s->pixels, s->all_pixels - start) - pixel), 0);
  p.offset = start * s->channels + (s->channels_last ? pixel * s->channels : p.channel * s->pixels + pixel);
  return p;
}

/* With channels first, a piece is a block with a row for each channel. With channels last it is two, of which
 * either may be empty: rows of several pixels, and one short row of those left over. */
static sn__norm_block block_of(const sn__tile *tile, const piece *p, bool left_over) {
  const channel_state *s = tile->op->state;
  const float *residual = tile->in[SN__NORM_RESIDUAL];
  sn__norm_block b = {
      .rows = p->channels, .length = p->pixels, .pitch = s->pixels, .low = s->low, .high = s->high};
  int64_t offset = p->offset;
  if (s->channels_last) {
    int64_t rows = p->pixels / s->abreast, rest = p->pixels % s->abreast;
    b.pitch = s->abreast * s->channels;
    b.rows = left_over ? rest > 0 : rows;
    b.length = left_over ? rest * s->channels : b.pitch;
    if (left_over) offset += rows * b.pitch;
  }
  if (b.rows == 0) return b;
  b.x = (const float *)tile->in[SN__NORM_X] + offset;
  b.y = (float *)tile->out[0] + offset;
  b.residual = residual ? residual + offset : NULL;
  return b;
}

static void measure_columns(const sn__norm_kernels *kernels, sn__moments *moments, sn__norm_block b) {
  const float *x = b.x;
  for (int64_t first = 0, length = b.length; first < length; first += SN__MOMENT_COLUMNS) {
    b.x = x + first;
    b.length = sn__min(SN__MOMENT_COLUMNS, length - first);
    kernels->column_moments(moments + first, &b);
  }
}

static void measure(const sn__tile *tile, const piece *p) {
  const channel_state *s = tile->op->state;
  const sn__norm_kernels *kernels = sn__norm_kernels_for(tile->op->isa);
  sn__moments *moments = moments_of(tile, p->slice, p->band), *columns = tile->scratch;
  sn__norm_block b = block_of(tile, p, false);
  if (!s->channels_last) {
    kernels->row_moments(moments + p->channel, &b);
  } else if (s->abreast == 1 && b.rows) {
    measure_columns(kernels, moments, b);
  } else {
    for (int64_t c = 0; c < s->channels; c++) moments[c] = (sn__moments){0};
    for (int left_over = 0; left_over < 2; left_over++) {
      b = block_of(tile, p, left_over);
      if (b.rows == 0) continue;
      measure_columns(kernels, columns, b);
      for (int64_t first = 0; first < b.length; first += s->channels)
        for (int64_t c = 0; c < s->channels; c++) sn__moments_add(&moments[c], &columns[first + c]);
    }
  }
}

static sn__spread spread_of(const sn__tile *tile, int64_t run, int64_t first) {
  const channel_state *s = tile->op->state;
  if (s->first_step == MERGE)
    return (sn__spread){((const float *)tile->in[MEAN])[first], ((const float *)tile->in[VARIANCE])[first]};
  int64_t slice = run * s->slices_in_run, parts = sn__min(s->slices_in_run, s->slices - slice) * s->bands;
  const sn__moments *part = moments_of(tile, slice, 0) + first;
  sn__moments total = {0};
  for (int64_t i = 0; i < parts; i++)
    for (int64_t c = 0; c < s->group; c++) sn__moments_add(&total, &part[i * s->channels + c]);
  return sn__moments_spread(&total);
}

/* For the group that starts at channel `first`. */
static void merge(const sn__tile *tile, int64_t run, int64_t first) {
  const channel_state *s = tile->op->state;
  const float *scale = tile->in[SN__NORM_SCALE], *bias = tile->in[SN__NORM_BIAS];
  sn__spread spread = spread_of(tile, run, first);
  double factor = 1 / sqrt(spread.variance + ((const sn__channel_norm_params *)tile->op->params)->epsilon);
  sn__affine affine = affine_of(tile, run, 0);
  for (int64_t c = first; c < first + s->group; c++)
    for (int64_t pixel = 0; pixel < s->abreast; pixel++)
      sn__affine_set(&affine, pixel * s->channels + c, spread.mean, scale ? factor * scale[c] : factor,
                     bias ? bias[c] : 0);
}

static void apply(const sn__tile *tile, const piece *p) {
  const sn__op *op = tile->op;
  const channel_state *s = op->state;
  const sn__norm_kernels *kernels = sn__norm_kernels_for(op->isa);
  for (int left_over = 0; left_over <= (s->abreast > 1); left_over++) {
    sn__norm_block b = block_of(tile, p, left_over);
    if (b.rows == 0) continue;
    b.affine = affine_of(tile, p->slice / s->slices_in_run, p->channel);
    if (s->channels_last)
      kernels->apply_columns(&b);
    else
      kernels->apply_rows(&b);
    if (s->activates)
      sn__activate(sn__activation_kernels_for(op->isa),
                   ((const sn__channel_norm_params *)op->params)->activation, b.y, b.rows, b.length, b.pitch);
  }
}

static void run(const sn__tile *tile) {
  const channel_state *s = tile->op->state;
  int64_t step = s->first_step + tile->stage, groups = s->channels / s->group;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (step == MERGE && !s->fused) {
      merge(tile, unit / groups, unit % groups * s->group);
      continue;
    }
    /* Measuring starts at the end, which the producer left in the cache, and ends where applying starts. */
    piece p = piece_at(s, step == MEASURE && !s->fused ? s->slices * s->bands * s->spans - 1 - unit : unit);
    if (step == MEASURE) measure(tile, &p);
    if (s->fused)
      for (int64_t c = p.channel; c < p.channel + p.channels; c += s->group) merge(tile, p.slice, c);
    if (s->fused || step == APPLY) apply(tile, &p);
  }
}

static bool permute(const sn__op *op, void *params, const sn_axes *perm) {
  (void)op;
  sn__channel_norm_params *p = params;
  int axis = sn__permuted_axis(perm, p->layout == SN_NHWC ? -1 : 1);
  p->layout = axis == 1 ? SN_NCHW : SN_NHWC;
  return perm->axes[0] == 0 && (axis == 1 || axis == perm->count - 1);
}

#define CLASS(class_name)                                                                             \
  {                                                                                                   \
    .name = (class_name), .flags = SN__OP_WIDENS,                                                     \
    .optional_inputs = SN__BIT(SN__NORM_SCALE) | SN__BIT(SN__NORM_BIAS) | SN__BIT(SN__NORM_RESIDUAL), \
    .state_size = sizeof(channel_state), .plan = plan, .run = run, .permute = permute,                \
    .permuted_inputs = SN__BIT(SN__NORM_X) | SN__BIT(SN__NORM_RESIDUAL)                               \
  }
const sn__op_class sn__channel_norm_class = CLASS("normalisation"),
                   sn__batch_norm_class = CLASS("batch_norm");

/* `inputs` has a gap for the residual, which is in the options. */
static sn_tensor *submit(sn_scope *scope, const char *name, int64_t groups, int64_t samples,
                         const sn_channel_norm_options *options, sn_tensor **inputs, int count) {
  sn_channel_norm_options o;
  if (!sn__scope_options(scope, name, &o, sizeof o, options) || !sn__check_layout(scope, name, o.layout))
    return NULL;
  sn__channel_norm_params params = {.groups = groups,
                                    .samples = samples,
                                    .layout = o.layout,
                                    .epsilon = sn__epsilon_or(o.epsilon, 1e-5F),
                                    .activation = o.activation};
  inputs[SN__NORM_RESIDUAL] = o.residual;
  return sn__submit(scope, count > MEAN ? &sn__batch_norm_class : &sn__channel_norm_class, &params,
                    sizeof params, inputs, count);
}

sn_tensor *sn_instance_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                            const sn_channel_norm_options *options) {
  return submit(scope, "instance_norm", 0, 1, options, (sn_tensor *[]){x, scale, bias, NULL},
                SN__NORM_INPUTS);
}

sn_tensor *sn_group_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int64_t groups,
                         const sn_channel_norm_options *options) {
  if (groups < 1)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                            "group_norm: groups should be 1 or more and is %" PRId64, groups);
  return submit(scope, "group_norm", groups, 1, options, (sn_tensor *[]){x, scale, bias, NULL},
                SN__NORM_INPUTS);
}

sn_tensor *sn_batch_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, sn_tensor *mean,
                         sn_tensor *variance, const sn_channel_norm_options *options) {
  return submit(scope, "batch_norm", 0, 0, options, (sn_tensor *[]){x, scale, bias, NULL, mean, variance},
                VARIANCE + 1);
}

sn_tensor *sn_batch_norm_computed(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                                  int64_t samples, const sn_channel_norm_options *options) {
  return submit(scope, "batch_norm", 0, samples, options, (sn_tensor *[]){x, scale, bias, NULL},
                SN__NORM_INPUTS);
}
