#include "kernels/ops/pool/piece.h"
#include "kernels/dispatch/cast.h"
#include "kernels/simd/move.h"

#include <math.h>

/* Where a result keeps its elements. */
typedef struct strides {
  int64_t image, pixel, channel;
} strides;

typedef struct piece {
  int64_t image, first_channel, channels;
  int64_t z, y;
  sn__span x;
  sn__span depth_taps, height_taps;
  int64_t plane; /* the offset of its first channel in the input */
  int64_t pixel; /* the first output, counted within its image */
} piece;

static piece locate(const sn__pool_plan *s, int64_t unit) {
  const sn__geometry *g = &s->geometry;
  const sn__window_axis *axes = g->axes;
  const int64_t index = unit / s->channel_blocks, skipped = unit % s->channel_blocks * s->piece_channels;
  int64_t row = index / s->pieces, slice = row / axes[SN__HEIGHT].out, plane = slice / axes[SN__DEPTH].out;
  piece p = {.image = plane / s->planes,
             .first_channel = plane % s->planes + skipped,
             .channels = sn__min(s->piece_channels, s->channels - skipped),
             .z = slice % axes[SN__DEPTH].out,
             .y = row % axes[SN__HEIGHT].out,
             .x.begin = index % s->pieces * s->piece_width,
             .plane = plane * g->in_pixels * s->pitch + skipped};
  p.x.end = sn__min(p.x.begin + s->piece_width, axes[SN__WIDTH].out);
  p.depth_taps = sn__window_taps(&axes[SN__DEPTH], p.z);
  p.height_taps = sn__window_taps(&axes[SN__HEIGHT], p.y);
  p.pixel = (p.z * axes[SN__HEIGHT].out + p.y) * axes[SN__WIDTH].out + p.x.begin;
  return p;
}

static strides output_strides(const sn__op *op, int64_t pitch) {
  const sn__geometry *g = &((const sn__pool_plan *)op->state)->geometry;
  if (((const sn__pool_params *)op->params)->output_layout == SN_NHWC)
    return (strides){.image = g->out_pixels * pitch, .pixel = pitch, .channel = 1};
  return (strides){.image = g->out_pixels * g->channels, .pixel = 1, .channel = g->out_pixels};
}

static int64_t output_offset(const piece *p, strides to) {
  return p->image * to.image + p->pixel * to.pixel + p->first_channel * to.channel;
}

static int64_t length(sn__span span) {
  return span.end - span.begin;
}

/* An axis's share of an average's divisor. What overhangs the pads in ceil mode never counts. */
static int64_t counted_taps(const sn__pool_params *params, const sn__window_axis *axis, int64_t output,
                            sn__span taps) {
  if (!params->count_padding) return length(taps);
  int64_t room = axis->in + axis->pad_end - sn__window_coordinate(axis, output, 0);
  return room >= sn__window_extent(axis) ? axis->kernel : sn__ceil_div(room, axis->dilation);
}

/* Folds along the width. `in` is column `first` of the rows that `fold.outer` describes, whose pixels are
 * `pitch` apart. */
static void fold_columns(const sn__op *op, const piece *p, sn__pooling_kind kind, sn__pooling fold,
                         const float *in, int64_t pitch, int64_t first, float *out) {
  const sn__pool_plan *s = op->state;
  const sn__pool_params *params = op->params;
  const sn__window_axis *axes = s->geometry.axes, *width = &axes[SN__WIDTH];
  int64_t rows = counted_taps(params, &axes[SN__DEPTH], p->z, p->depth_taps) *
                 counted_taps(params, &axes[SN__HEIGHT], p->y, p->height_taps);
  fold.channels = p->channels;
  fold.in_pitch = sn__min(width->stride, width->in) * pitch;
  fold.root = s->kind == SN__POOLING_SQUARES;
  for (int64_t x = p->x.begin; x < p->x.end; x += fold.pixels) {
    bool inside = x >= s->interior.begin && x < s->interior.end;
    sn__span taps = sn__window_taps(width, x);
    int64_t column =
        length(taps) && fold.outer.count ? sn__window_coordinate(width, x, taps.begin) - first : 0;
    fold.pixels = inside ? sn__min(s->interior.end, p->x.end) - x : 1;
    fold.inner = (sn__pooling_taps){length(taps), sn__min(width->dilation, width->in) * pitch};
    if (params->kind == SN__POOL_AVERAGE) fold.divisor = (float)(rows * counted_taps(params, width, x, taps));
    sn__pool_kernels_for(op->isa)->fold[kind](&fold, in + column * pitch,
                                              out + (x - p->x.begin) * fold.out_pitch);
  }
}

static void fold_piece(const sn__tile *tile, const piece *p, float *out, int64_t out_pitch) {
  const sn__pool_plan *s = tile->op->state;
  const sn__window_axis *depth = s->geometry.axes, *height = depth + SN__HEIGHT, *width = depth + SN__WIDTH;
  int64_t row = width->in * s->pitch;
  sn__pooling_taps slices = {length(p->depth_taps), sn__min(depth->dilation, depth->in) * height->in * row};
  sn__pooling_taps rows = {slices.count ? length(p->height_taps) : 0,
                           sn__min(height->dilation, height->in) * row};
  const float *in = (const float *)tile->in[0] + p->plane;
  if (rows.count)
    in += (sn__window_coordinate(depth, p->z, p->depth_taps.begin) * height->in +
           sn__window_coordinate(height, p->y, p->height_taps.begin)) *
          row;

  int64_t first = sn__max(sn__window_coordinate(width, p->x.begin, 0), 0);
  int64_t last = sn__min(sn__window_coordinate(width, p->x.end - 1, width->kernel - 1), width->in - 1);
  if (s->method == SN__POOL_DIRECT || last < first) {
    fold_columns(tile->op, p, s->kind, (sn__pooling){.out_pitch = out_pitch, .outer = rows}, in, s->pitch, 0,
                 out);
    return;
  }
  sn__pooling down = {.pixels = last - first + 1,
                      .channels = p->channels,
                      .in_pitch = s->pitch,
                      .out_pitch = p->channels,
                      .outer = slices,
                      .inner = rows};
  if (s->pitch == p->channels) { /* one long pixel fills the vectors */
    down.channels *= down.pixels;
    down.pixels = 1;
  }
  sn__pool_kernels_for(tile->op->isa)->fold[s->kind](&down, in + first * s->pitch, tile->scratch);
  fold_columns(tile->op, p, s->kind == SN__POOLING_MAX ? SN__POOLING_MAX : SN__POOLING_SUM,
               (sn__pooling){.out_pitch = out_pitch, .outer.count = 1}, tile->scratch, p->channels, first,
               out);
}

/* The rows under a piece, counted together, and the first pixel of the nth. */
static int64_t count_rows(const piece *p) {
  return length(p->depth_taps) * length(p->height_taps);
}

static int64_t nth_row(const sn__pool_plan *s, const piece *p, int64_t n) {
  const sn__window_axis *axes = s->geometry.axes;
  int64_t z = sn__window_coordinate(&axes[SN__DEPTH], p->z, p->depth_taps.begin + n / length(p->height_taps));
  int64_t y =
      sn__window_coordinate(&axes[SN__HEIGHT], p->y, p->height_taps.begin + n % length(p->height_taps));
  return (z * axes[SN__HEIGHT].in + y) * axes[SN__WIDTH].in;
}

/* Finds each window's first maximum and its pixel, or -1. */
static void search_piece(const sn__tile *tile, const piece *p, float *maxima, int32_t *pixels) {
  const sn__pool_plan *s = tile->op->state;
  const sn__window_axis *width = &s->geometry.axes[SN__WIDTH];
  for (int64_t i = 0; i < length(p->x) * p->channels; i++) {
    maxima[i] = -INFINITY;
    pixels[i] = -1;
  }
  for (int64_t n = 0; n < count_rows(p); n++) {
    int64_t row = nth_row(s, p, n);
    for (int64_t x = p->x.begin, at = 0; x < p->x.end; x++, at += p->channels) {
      sn__span taps = sn__window_taps(width, x);
      sn__pool_kernels_for(tile->op->isa)
          ->search(maxima + at, pixels + at, (const float *)tile->in[0] + p->plane, p->channels, s->pitch,
                   row + sn__window_coordinate(width, x, taps.begin),
                   (sn__pooling_taps){length(taps), width->dilation});
    }
  }
}

/* The sum is kept relative to the largest magnitude so far, so that no power overflows. */
static float norm(const sn__op *op, const piece *p, int64_t x, const float *channel) {
  const sn__pool_plan *s = op->state;
  const sn__window_axis *width = &s->geometry.axes[SN__WIDTH];
  sn__span taps = sn__window_taps(width, x);
  double power = ((const sn__pool_params *)op->params)->p, largest = 0, sum = 0;
  for (int64_t n = 0; n < count_rows(p); n++)
    for (int64_t k = taps.begin, row = nth_row(s, p, n); k < taps.end; k++) {
      double magnitude = fabsf(channel[(row + sn__window_coordinate(width, x, k)) * s->pitch]);
      if (magnitude > largest) {
        sum *= pow(largest / magnitude, power);
        largest = magnitude;
      }
      sum += magnitude == largest ? 1 : pow(magnitude / largest, power);
    }
  return largest == 0 && !isnan(sum) ? 0 : (float)(largest * pow(sum, 1 / power));
}

static void norm_piece(const sn__tile *tile, const piece *p, float *out) {
  for (int64_t x = p->x.begin; x < p->x.end; x++)
    for (int64_t c = 0; c < p->channels; c++)
      *out++ = norm(tile->op, p, x, (const float *)tile->in[0] + p->plane + c);
}

static int64_t column_major(const sn__window_axis *axes, int64_t pixel) {
  int64_t height = axes[SN__HEIGHT].in, width = axes[SN__WIDTH].in;
  return (pixel % width * height + pixel / width % height) * axes[SN__DEPTH].in + pixel / width / height;
}

static void write_indices(const sn__tile *tile, const piece *p, const int32_t *pixels) {
  const sn__pool_plan *s = tile->op->state;
  const sn__geometry g = s->geometry;
  const int64_t channels = p->channels, first_plane = p->image * g.channels + p->first_channel;
  bool reorders = ((const sn__pool_params *)tile->op->params)->column_major_indices;
  strides to = output_strides(tile->op, g.channels);
  int64_t *out = (int64_t *)tile->out[1] + output_offset(p, to);
  for (int64_t x = p->x.begin; x < p->x.end; x++, out += to.pixel, pixels += channels)
    for (int64_t c = 0; c < channels; c++) {
      const int64_t pixel = reorders ? column_major(g.axes, pixels[c]) : pixels[c];
      out[c * to.channel] = pixels[c] < 0 ? -1 : (first_plane + c) * g.in_pixels + pixel;
    }
}

/* Gives staged pixels the result's type and layout. `spare` has room for as many again. */
static void write_values(const sn__tile *tile, const piece *p, strides to, const float *staged, void *spare) {
  const sn__op *op = tile->op;
  const int64_t channels = p->channels, item = (int64_t)sn_dtype_size(op->out[0].dtype);
  bool bytes = op->out[0].dtype != SN_F32;
  if (bytes) sn__convert(op->isa, spare, op->out[0].dtype, staged, SN_F32, length(p->x) * channels);
  sn__grid grid = {.rows = channels,
                   .columns = length(p->x),
                   .item = item,
                   .to_row = to.channel * item,
                   .to_column = to.pixel * item,
                   .from_row = item,
                   .from_column = channels * item};
  sn__move_kernels_for(op->isa)->copy((char *)tile->out[0] + output_offset(p, to) * item,
                                      bytes ? spare : staged, &grid);
}

static void run_piece(const sn__tile *tile, const piece *p) {
  const sn__pool_plan *s = tile->op->state;
  strides to = output_strides(tile->op, tile->op->pitch);
  bool folds = s->method == SN__POOL_DIRECT || s->method == SN__POOL_SEPARABLE;
  if (folds && tile->op->out[0].dtype == SN_F32 && (p->channels == 1 || to.channel == 1)) {
    fold_piece(tile, p, (float *)tile->out[0] + output_offset(p, to), to.pixel);
    return;
  }
  float *staged = (float *)tile->scratch + s->line_elements;
  void *spare = staged + s->piece_width * p->channels;
  if (folds) {
    fold_piece(tile, p, staged, p->channels);
  } else if (s->method == SN__POOL_POWERS) {
    norm_piece(tile, p, staged);
  } else {
    search_piece(tile, p, staged, spare);
    write_indices(tile, p, spare);
  }
  write_values(tile, p, to, staged, spare);
}

void sn__pool_run_pieces(const sn__tile *tile) {
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    piece p = locate(tile->op->state, unit);
    run_piece(tile, &p);
  }
}
