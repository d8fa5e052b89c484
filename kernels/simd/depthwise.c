/* A tile is a few neighbouring outputs of one row, for one vector of channels, with a register for each sum.
 * Channels are the innermost loop, so that memory is read almost in order. */
#include "kernels/simd/depthwise.h"
#include "kernels/simd/vector.h"

#include <math.h>

enum { GROUP = SN__DEPTHWISE_GROUP, TILE = 8, WIDEST_KERNEL = 7 };

/* Where partial loads and stores cost nothing, every tile uses them. */
#ifdef SN__BUILD_AVX512
enum { FREE_MASKS = true };
#else
enum { FREE_MASKS = false };
#endif

/* Channels [begin, end) of one output row. */
typedef struct row {
  const sn__depthwise *shape;
  const float *const *inputs;
  const float *packed, *bias;
  float *out;
  int64_t begin, end;
  bool clamps;
} row;

/* Hides a value's history from the compiler. Otherwise it keeps an offset for each column and runs out of
 * registers, and it compiles each tile a second time for a row dilation of 1. */
#define FORGET(value) __asm__("" : "+r"(value))

INLINE vf load(const float *from, int64_t lanes, bool partial) {
  return partial ? vf_load_first(from, lanes) : vf_load(from);
}

INLINE const float *weights_at(const row *r, int64_t channel) {
  int64_t lane = channel & (GROUP - 1);
  return r->packed + (channel - lane) * r->shape->kernel_rows * r->shape->kernel_width + lane;
}

INLINE void start(vf *sums, const row *r, int64_t channel, int64_t lanes, bool partial) {
  vf bias = r->bias ? load(r->bias + channel, lanes, partial) : vf_zero();
  UNROLL for (int t = 0; t < TILE; t++) sums[t] = bias;
}

INLINE void finish(vf *sums, const row *r, float *out, int64_t count, int64_t lanes, bool partial) {
  int64_t pitch = r->shape->out_pitch;
  if (r->clamps) {
    vf low = vf_splat(r->shape->low), high = vf_splat(r->shape->high);
    UNROLL for (int t = 0; t < TILE; t++) sums[t] = vf_clamp(sums[t], low, high);
  }
  UNROLL for (int t = 0; t < TILE; t++) {
    if (t >= count) break;
    if (partial)
      vf_store_first(out + t * pitch, sums[t], lanes);
    else
      vf_store(out + t * pitch, sums[t]);
  }
}

/* Any kernel and any padding, for up to TILE outputs. Each product loads its own input. */
INLINE void general_tile(const row *r, int64_t x, int64_t count, int64_t c, bool partial) {
  const sn__depthwise *s = r->shape;
  int64_t lanes = r->end - c < LANES ? r->end - c : LANES, step = s->stride * s->in_pitch;
  const float *w = weights_at(r, c);
  vf sums[TILE];
  start(sums, r, c, lanes, partial);
  for (int64_t i = 0; i < s->kernel_rows; i++, w += s->kernel_width * GROUP) {
    const float *in = r->inputs[i * s->row_dilation];
    if (!in) continue;
    for (int64_t j = 0, column = x * s->stride - s->pad; j < s->kernel_width; j++, column += s->dilation) {
      vf weight = vf_load(w + j * GROUP);
      int64_t at = column * s->in_pitch + c;
      if (column >= 0 && column + (TILE - 1) * s->stride < s->in_width) {
        UNROLL for (int t = 0; t < TILE; t++) sums[t] =
            vf_fma(load(in + (at + t * step), lanes, partial), weight, sums[t]);
        continue;
      }
      UNROLL for (int t = 0; t < TILE; t++) {
        if (t >= count) break;
        if ((uint64_t)(column + t * s->stride) < (uint64_t)s->in_width)
          sums[t] = vf_fma(load(in + (at + t * step), lanes, partial), weight, sums[t]);
      }
    }
  }
  finish(sums, r, r->out + x * s->out_pitch + c, count, lanes, partial);
}

static void general_tiles(const row *r, int64_t x, int64_t end) {
  for (; x < end; x += TILE)
    for (int64_t c = r->begin; c < r->end; c += LANES) {
      if (FREE_MASKS || c + LANES > r->end)
        general_tile(r, x, end - x, c, true);
      else
        general_tile(r, x, end - x, c, false);
    }
}

/* Adds one kernel row to `count` sums, loading each input once. `at` is the offset of the first column under
 * the tile. Of those columns, [first, last) exist, and at most width / 2 are missing at each end. */
INLINE void slide(vf *sums, const float *in, int64_t at, int64_t pitch, const float *w, int64_t first,
                  int64_t last, int64_t lanes, int width, int stride, int count, bool partial) {
  int columns = (count - 1) * stride + width;
  vf weights[WIDEST_KERNEL];
  UNROLL for (int j = 0; j < width; j++) weights[j] = vf_load(w + j * GROUP);
  const float *from = in + (at + width / 2 * pitch);
  UNROLL for (int column = 0; column < columns; column++) {
    if (column < width / 2 && column < first) continue;
    if (column >= columns - width / 2 && column >= last) break;
    if (column > width / 2) from += pitch;
    vf v = load(column < width / 2 ? from - (width / 2 - column) * pitch : from, lanes, partial);
    FORGET(from);
    UNROLL for (int j = 0; j < width; j++) {
      int t = (column - j) / stride;
      if (column >= j && (column - j) % stride == 0 && t < count) sums[t] = vf_fma(v, weights[j], sums[t]);
    }
  }
}

INLINE void sliding_tiles(const row *shared, int64_t x, int64_t end, int width, int stride, int count,
                          bool partial) {
  /* Copies, which the stores cannot alias. */
  const sn__depthwise s = *shared->shape;
  row r = *shared;
  r.shape = &s;
  for (; x < end; x += count) {
    int64_t column = x * stride - s.pad;
    for (int64_t c = r.begin; c < r.end; c += LANES) {
      int64_t lanes = r.end - c < LANES ? r.end - c : LANES;
      const float *w = weights_at(&r, c);
      vf sums[TILE];
      start(sums, &r, c, lanes, partial);
      for (int64_t i = 0, entry = 0; i < s.kernel_rows; i++, entry += s.row_dilation, w += width * GROUP) {
        FORGET(entry);
        const float *in = r.inputs[entry];
        if (in)
          slide(sums, in, column * s.in_pitch + c, s.in_pitch, w, -column, s.in_width - column, lanes, width,
                stride, count, partial);
      }
      finish(sums, &r, r.out + x * s.out_pitch + c, count, lanes, partial);
    }
  }
}

/* Outputs [x, end), which are a whole number of tiles. */
typedef void (*tiles_fn)(const row *r, int64_t x, int64_t end);

/* Tiles of 8 and 7 add up to most widths that networks use, and tiles of 4 cover the rest. Unless masks are
 * free, only the last of these takes a partial vector of channels. */
typedef struct sliding_kernels {
  tiles_fn of_8, of_7, of_4, partial_of_4;
} sliding_kernels;

#define TILES(name, width, stride, count, partial)           \
  static void name(const row *r, int64_t x, int64_t end) {   \
    sliding_tiles(r, x, end, width, stride, count, partial); \
  }
#define SLIDING(name, width, stride)                                          \
  TILES(name##_of_8, width, stride, 8, FREE_MASKS)                            \
  TILES(name##_of_7, width, stride, 7, FREE_MASKS)                            \
  TILES(name##_of_4, width, stride, 4, FREE_MASKS)                            \
  TILES(name##_partial, width, stride, 4, true)                               \
  static const sliding_kernels name = {name##_of_8, name##_of_7, name##_of_4, \
                                       FREE_MASKS ? NULL : name##_partial}
SLIDING(sliding_3_1, 3, 1);
SLIDING(sliding_3_2, 3, 2);
SLIDING(sliding_5_1, 5, 1);
SLIDING(sliding_5_2, 5, 2);
SLIDING(sliding_7_1, 7, 1);

static const sliding_kernels *sliding_for(const sn__depthwise *s) {
#ifdef SN__BUILD_SSE2
  /* Its multiply overwrites an operand, so reusing an input would only trade each load for a copy. */
  return NULL;
#endif
  if (s->dilation != 1 || s->stride > 2) return NULL;
  if (s->kernel_width == 3) return s->stride == 1 ? &sliding_3_1 : &sliding_3_2;
  if (s->kernel_width == 5) return s->stride == 1 ? &sliding_5_1 : &sliding_5_2;
  return s->kernel_width == 7 && s->stride == 1 ? &sliding_7_1 : NULL;
}

/* How every row of a call is cut into runs of tiles. */
typedef struct schedule {
  int count;
  struct {
    tiles_fn tiles;
    int64_t begin, end;
  } runs[5];
} schedule;

static int64_t add_run(schedule *plan, tiles_fn tiles, int64_t begin, int64_t end) {
  if (begin < end) {
    plan->runs[plan->count].tiles = tiles;
    plan->runs[plan->count].begin = begin;
    plan->runs[plan->count].end = end;
    plan->count++;
  }
  return end;
}

/* Covers at least 4 outputs with sliding tiles, of which the last may overlap the one before. */
static void add_sliding(schedule *plan, const sliding_kernels *sliding, int64_t x, int64_t end,
                        bool partial) {
  int64_t tiles = (end - x + 7) / 8, spare = tiles * 8 - (end - x);
  if (!partial && spare <= tiles) {
    x = add_run(plan, sliding->of_8, x, end - 7 * spare);
    x = add_run(plan, sliding->of_7, x, end);
  } else if (!partial && tiles > 1) {
    x = add_run(plan, sliding->of_8, x, x + 8 * (tiles - 1));
    if (end - x > 4) x = add_run(plan, sliding->of_7, end - 7, end);
  }
  tiles_fn of_4 = partial ? sliding->partial_of_4 : sliding->of_4;
  x = add_run(plan, of_4, x, end - (end - x) % 4);
  if (x < end) add_run(plan, of_4, end - 4, end);
}

/* Sliding tiles take the outputs whose middle tap is inside the row. */
static void schedule_row(schedule *plan, const sn__depthwise *s, bool partial) {
  const sliding_kernels *sliding = sliding_for(s);
  int64_t begin = 0, end = 0;
  if (sliding) {
    int64_t lead = s->pad - s->kernel_width / 2;
    begin = lead > 0 ? (lead + s->stride - 1) / s->stride : 0;
    end = (s->in_width + lead + s->stride - 1) / s->stride;
    if (end > s->out_width) end = s->out_width;
  }
  if (end - begin < 4) {
    add_run(plan, general_tiles, 0, s->out_width);
    return;
  }
  add_run(plan, general_tiles, 0, begin);
  add_sliding(plan, sliding, begin, end, partial);
  add_run(plan, general_tiles, end, s->out_width);
}

static void run_row(const schedule *plan, row *r, int64_t begin, int64_t end) {
  r->begin = begin;
  r->end = end;
  for (int i = 0; i < plan->count; i++) plan->runs[i].tiles(r, plan->runs[i].begin, plan->runs[i].end);
}

static void run(const sn__depthwise *shape, const float *const *rows, const float *packed, const float *bias,
                float *out, int64_t out_rows) {
#ifdef SN__BUILD_AVX512
  /* With these few channels, much of each wide vector would be idle. The narrow ones give the same bits. */
  if (shape->channels <= 8 || (shape->channels % LANES == 8 && shape->channels < 64)) {
    sn__depthwise_kernels_avx2.run(shape, rows, packed, bias, out, out_rows);
    return;
  }
#endif
  int64_t split = FREE_MASKS ? shape->channels : shape->channels & -LANES;
  schedule whole = {0}, partial = {0};
  if (split > 0) schedule_row(&whole, shape, false);
  if (split < shape->channels) schedule_row(&partial, shape, true);
  row r = {.shape = shape,
           .packed = packed,
           .bias = bias,
           .clamps = shape->low != -INFINITY || shape->high != INFINITY};
  for (int64_t y = 0; y < out_rows; y++) {
    r.inputs = rows + y * shape->row_stride;
    r.out = out + y * shape->out_row_pitch;
    run_row(&whole, &r, 0, split);
    run_row(&partial, &r, split, shape->channels);
  }
}

SN__DEFINE_KERNELS(sn__depthwise_kernels) = {.run = run};
