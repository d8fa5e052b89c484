#include "kernels/simd/norm.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"
#include "memory/shape.h"

/* A pivot is the mean of about one value in this many. That bounds the cancellation in the variance to the
 * same factor, even if those values are all outliers, and costs that share of a second pass. */
enum { PIVOT_SHARE = 8 };

INLINE float row_pivot(const float *x, int64_t length) {
  if (length < LANES) return vf_sum(vf_load_first(x, length)) / (float)length;
  vf sum = vf_load(x);
  int64_t taken = LANES;
  for (; taken * PIVOT_SHARE < length; taken += LANES) sum += vf_load(x + taken);
  return vf_sum(sum) / (float)taken;
}

INLINE sn__moments short_row_moments(const float *x, int64_t length) {
  enum { CHAINS = 4 };
  float pivot = row_pivot(x, length);
  vf sums[CHAINS] = {0}, squares[CHAINS] = {0};
  int64_t i = 0;
  for (; i + CHAINS * LANES <= length; i += CHAINS * LANES) {
    UNROLL for (int c = 0; c < CHAINS; c++) {
      vf d = vf_load(x + i + c * LANES) - pivot;
      sums[c] += d;
      squares[c] = vf_fma(d, d, squares[c]);
    }
  }
  vf sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  vf square = (squares[0] + squares[1]) + (squares[2] + squares[3]);
  for (; i < length; i += LANES) {
    int64_t left = length - i;
    vf d =
        left >= LANES ? vf_load(x + i) - pivot : vf_keep_first(vf_load_first(x + i, left) - pivot, left, 0);
    sum += d;
    square = vf_fma(d, d, square);
  }
  return (sn__moments){
      .count = (double)length, .pivot = pivot, .sum = vf_sum(sum), .squares = vf_sum(square)};
}

static void row_moments(sn__moments *moments, const sn__norm_block *block) {
  enum { LONGEST = 256 * LANES }; /* keeps each f32 sum to 64 terms */
  const sn__norm_block b = *block;
  for (int64_t r = 0; r < b.rows; r++)
    for (int64_t start = 0; start < b.length; start += LONGEST) {
      sn__moments part = short_row_moments(b.x + r * b.pitch + start, sn__min(LONGEST, b.length - start));
      if (start)
        sn__moments_add(&moments[r], &part);
      else
        moments[r] = part;
    }
}

typedef struct column_sums {
  vf pivot, sum, squares;
} column_sums;

INLINE void add_strip(column_sums *s, const float *x, int64_t rows, int64_t pitch, int64_t width) {
  vf pivot = s->pivot, sum = vf_zero(), squares = vf_zero();
  for (int64_t r = 0; r < rows; r++) {
    vf d = vf_load_up_to(x + r * pitch, width) - pivot;
    sum += d;
    squares = vf_fma(d, d, squares);
  }
  s->sum += sum;
  s->squares += squares;
}

INLINE void set_pivots(column_sums *all, const sn__norm_block *b) {
  int64_t taken = (b->rows + PIVOT_SHARE - 1) / PIVOT_SHARE;
  int64_t vectors = (b->length + LANES - 1) / LANES;
  for (int64_t v = 0; v < vectors; v++) all[v] = (column_sums){0};
  for (int64_t r = 0; r < taken; r++)
    for (int64_t v = 0; v < vectors; v++)
      all[v].pivot += vf_load_up_to(b->x + r * b->pitch + v * LANES, b->length - v * LANES);
  for (int64_t v = 0; v < vectors; v++) all[v].pivot /= (float)taken;
}

static void column_moments(sn__moments *moments, const sn__norm_block *block) {
  const sn__norm_block b = *block;
  column_sums all[SN__MOMENT_COLUMNS / LANES];
  set_pivots(all, &b);
  for (int64_t index = 0; index < row_sets(b.rows); index++) {
    row_set set = row_set_at(b.rows, index);
    const float *x = b.x + set.first * b.pitch;
    column_sums *s = all;
    int64_t c = 0;
    if (set.count == STREAMS)
      for (; c + LANES <= b.length; c += LANES) add_strip(s++, x + c, STREAMS, set.gap * b.pitch, LANES);
    for (; c < b.length; c += LANES) add_strip(s++, x + c, set.count, set.gap * b.pitch, b.length - c);
  }
  for (int64_t c = 0; c < b.length; c++) {
    const column_sums *s = &all[c / LANES];
    moments[c] = (sn__moments){.count = (double)b.rows,
                               .pivot = s->pivot[c % LANES],
                               .sum = s->sum[c % LANES],
                               .squares = s->squares[c % LANES]};
  }
}

/* A block's affine map and bounds, as they apply to one vector. */
typedef struct mapping {
  vf centre, factor, offset, low, high;
} mapping;

/* Each pointer is NULL or the block's own, so that a caller can rule it out at compile time. */
INLINE void apply(const sn__norm_block *b, const mapping *m, const float *scale, const float *bias,
                  const float *residual, int64_t row, int64_t column, int64_t width) {
  int64_t at = row * b->pitch + column;
  vf y = vf_fma(vf_load_up_to(b->x + at, width) - m->centre, m->factor, m->offset);
  if (scale) y *= vf_load_up_to(scale + column, width);
  if (bias) y += vf_load_up_to(bias + column, width);
  if (residual) y += vf_load_up_to(residual + at, width);
  vf_store_up_to(b->y + at, vf_clamp(y, m->low, m->high), width);
}

static void apply_rows(const sn__norm_block *block) {
  const sn__norm_block b = *block;
  for (int64_t r = 0; r < b.rows; r++) {
    mapping m = {.centre = vf_splat(b.affine.centre[r]),
                 .factor = vf_splat(b.affine.factor[r]),
                 .offset = vf_splat(b.affine.offset[r]),
                 .low = vf_splat(b.low),
                 .high = vf_splat(b.high)};
    int64_t c = 0;
    if (b.residual)
      for (; c + LANES <= b.length; c += LANES) apply(&b, &m, NULL, NULL, b.residual, r, c, LANES);
    else
      for (; c + LANES <= b.length; c += LANES) apply(&b, &m, b.scale, b.bias, NULL, r, c, LANES);
    if (c < b.length) apply(&b, &m, b.scale, b.bias, b.residual, r, c, b.length - c);
  }
}

INLINE mapping column_mapping(const sn__norm_block *b, int64_t column, int64_t width) {
  return (mapping){.centre = vf_load_up_to(b->affine.centre + column, width),
                   .factor = vf_load_up_to(b->affine.factor + column, width),
                   .offset = vf_load_up_to(b->affine.offset + column, width),
                   .low = vf_splat(b->low),
                   .high = vf_splat(b->high)};
}

static void apply_columns(const sn__norm_block *block) {
  const sn__norm_block b = *block;
  for (int64_t index = 0; index < row_sets(b.rows); index++) {
    row_set set = row_set_at(b.rows, index);
    int64_t c = 0;
    for (; set.count == STREAMS && c + LANES <= b.length; c += LANES) {
      mapping m = column_mapping(&b, c, LANES);
      UNROLL for (int n = 0; n < STREAMS; n++)
          apply(&b, &m, NULL, NULL, b.residual, set.first + n * set.gap, c, LANES);
    }
    for (; c < b.length; c += LANES) {
      mapping m = column_mapping(&b, c, b.length - c);
      KEEP_ROLLED for (int n = 0; n < set.count; n++)
          apply(&b, &m, NULL, NULL, b.residual, set.first + n * set.gap, c, b.length - c);
    }
  }
}

static __attribute__((noinline)) void add(float *y, const float *a, const float *b, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) vf_store(y + i, vf_load(a + i) + vf_load(b + i));
  if (i < count)
    vf_store_first(y + i, vf_load_first(a + i, count - i) + vf_load_first(b + i, count - i), count - i);
}

/* Sums each `window` neighbouring rows of `terms`, which it overwrites with the sums of 2, 4, 8, ... rows.
 * That takes a logarithmic number of passes, and unlike a running sum it never subtracts. */
static void window_sums(float *sums, float *terms, int64_t rows, int64_t window, int64_t width) {
  memset(sums, 0, (size_t)(rows * width) * sizeof *sums);
  for (int64_t span = 1, done = 0; span <= window; span *= 2) {
    if (window & span) add(sums, sums, terms + done * width, rows * width);
    done += window & span;
    if (2 * span <= window) add(terms, terms, terms + span * width, (rows + window - 2 * span) * width);
  }
}

static void local_response(float *y, const float *x, int64_t width, const sn__local_response *window,
                           float *scratch) {
  const sn__local_response w = *window;
  float *sums = scratch, *terms = sums + w.channels * width, *squares = terms + w.before * width;
  /* Dense rows are one long row. */
  int64_t rows = width == w.stride ? 1 : w.channels, length = width == w.stride ? w.channels * width : width;
  memset(terms, 0, (size_t)(w.before * width) * sizeof *terms);
  memset(squares + w.channels * width, 0, (size_t)(w.after * width) * sizeof *terms);
  for (int64_t r = 0; r < rows; r++)
    for (int64_t c = 0; c < length; c += LANES) {
      vf v = vf_load_up_to(x + r * w.stride + c, length - c);
      vf_store_up_to(squares + r * length + c, v * v, length - c);
    }
  window_sums(sums, terms, w.channels, w.before + 1 + w.after, width);
  for (int64_t r = 0; r < rows; r++)
    for (int64_t c = 0; c < length; c += LANES) {
      vf base = vf_fma(vf_load_up_to(sums + r * length + c, length - c), vf_splat(w.scale), vf_splat(w.bias));
      vf v = vf_load_up_to(x + r * w.stride + c, length - c);
      vf_store_up_to(y + r * w.stride + c, v * vf_exp(vf_log(base) * -w.beta), length - c);
    }
}

SN__DEFINE_KERNELS(sn__norm_kernels) = {.row_moments = row_moments,
                                        .column_moments = column_moments,
                                        .apply_rows = apply_rows,
                                        .apply_columns = apply_columns,
                                        .add = add,
                                        .local_response = local_response};
