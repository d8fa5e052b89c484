#include "kernels/simd/lean.h"

#include "kernels/simd/attention.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"
#include "memory/shape.h"

#include <math.h>

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++) /* NOLINT(bugprone-macro-parentheses) */

typedef float quad __attribute__((vector_size(16), aligned(4)));
typedef int32_t quad_mask __attribute__((vector_size(16)));

/* Picks lanes of `a` and then `b`, by constant numbers. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_mask){__VA_ARGS__})
#endif

INLINE quad load_quad(const float *from) {
  return *(const quad *)from;
}

INLINE void store_quad(float *to, quad q) {
  *(quad *)to = q;
}

INLINE void transpose_quads(quad q[4]) {
  const quad low[] = {SHUFFLE(q[0], q[1], 0, 4, 1, 5), SHUFFLE(q[2], q[3], 0, 4, 1, 5)};
  const quad high[] = {SHUFFLE(q[0], q[1], 2, 6, 3, 7), SHUFFLE(q[2], q[3], 2, 6, 3, 7)};
  q[0] = SHUFFLE(low[0], low[1], 0, 1, 4, 5);
  q[1] = SHUFFLE(low[0], low[1], 2, 3, 6, 7);
  q[2] = SHUFFLE(high[0], high[1], 0, 1, 4, 5);
  q[3] = SHUFFLE(high[0], high[1], 2, 3, 6, 7);
}

/* exp(x), for x <= 0. Its error grows with -x, but more slowly than the weight shrinks. */
INLINE vf weight_of(vf x) {
  vf half_power, rest = vf_exp2_parts(vf_max(vf_splat(-126), x * 1.44269504f), &half_power);
  return rest * half_power;
}

/* While every score is -infinity, any finite shift gives weights of 0 and not NaN. */
INLINE vf shift_for(vf highest) {
  return vf_select(highest == -INFINITY, vf_zero(), highest);
}

INLINE float masked(float score, const sn__mask_block *mask, int64_t row, int64_t key) {
  const int64_t at = key * mask->key_stride;
  if (!mask->is_bool) return score + ((const float *)mask->rows[row])[at];
  return (((const uint8_t *)mask->rows[row])[at] != 0) == mask->true_hides ? mask->fill : score;
}

/* Panels */

/* Elements [at, at + 4) of four rows, with a quad for each element. */
INLINE void load_across(quad q[4], const void *const *rows, int64_t at) {
  EACH(i, 4) q[i] = load_quad((const float *)rows[i] + at);
  transpose_quads(q);
}

static void begin_panel(const sn__query_rows *rows, const void *const *from, float scale) {
  const int64_t pitch = rows->pitch, depth = rows->depth;
  for (int64_t r = 0; r < pitch; r += 4) {
    float *to = rows->queries + r;
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4) {
      quad q[4];
      load_across(q, from + r, k);
      EACH(i, 4) store_quad(to + (k + i) * pitch, q[i] * scale);
    }
    for (; k < depth; k++) EACH(i, 4) to[k * pitch + i] = ((const float *)from[r + i])[k] * scale;
  }
  memset(rows->sums, 0, (size_t)(sn__round_up(rows->width, SN__PANEL_SLACK) * pitch) * sizeof(float));
}

static void end_panel(const sn__query_rows *rows, float *const *to) {
  const int64_t pitch = rows->pitch, width = rows->width;
  for (int64_t r = 0; r < rows->count; r += 4) {
    const float *sums = rows->sums + r;
    const quad factors = load_quad(rows->factors + r);
    const int64_t count = sn__min(4, rows->count - r);
    int64_t k = 0;
    for (; k + 4 <= width; k += 4) {
      quad q[4];
      EACH(i, 4) q[i] = load_quad(sums + (k + i) * pitch) * factors;
      transpose_quads(q);
      EACH(i, 4) if (i < count) store_quad(to[r + i] + k, q[i]);
    }
    for (; k < width; k++)
      for (int i = 0; i < count; i++) to[r + i][k] = sums[k * pitch + i] * factors[i];
  }
}

/* c = c * factors + a * b for panels b and c, or a * b with no factors. */
typedef struct panel_product {
  const float *a;
  int64_t lines, depth, line_stride, depth_stride;
  const float *b, *factors;
  float *c;
} panel_product;

/* A last tile that is too tall repeats its last line, into the slack. */
INLINE void multiply_by(panel_product p, const int vectors) {
  const int height = vectors == 1 || REGISTERS == 32 ? 8 : 4, pitch = vectors * LANES;
  for (int64_t line = 0; line < p.lines; line += height, p.c += height * pitch) {
    const float *a[SN__PANEL_SLACK];
    vf sums[SN__PANEL_SLACK][SN__PANEL_VECTORS];
    EACH(i, height) a[i] = p.a + sn__min(line + i, p.lines - 1) * p.line_stride;
    if (p.factors) {
      EACH(v, vectors) {
        const vf factor = vf_load(p.factors + v * LANES);
        EACH(i, height) sums[i][v] = vf_load(p.c + i * pitch + v * LANES) * factor;
      }
    } else {
      EACH(i, height) EACH(v, vectors) sums[i][v] = vf_zero();
    }
    int64_t at = 0;
    for (const float *b = p.b, *end = b + p.depth * pitch; b != end; b += pitch, at += p.depth_stride) {
      vf across[SN__PANEL_VECTORS];
      EACH(v, vectors) across[v] = vf_load(b + v * LANES);
      EACH(i, height) {
        const vf x = vf_splat(a[i][at]);
        EACH(v, vectors) sums[i][v] = vf_fma(x, across[v], sums[i][v]);
      }
    }
    EACH(i, height) EACH(v, vectors) vf_store(p.c + i * pitch + v * LANES, sums[i][v]);
  }
}

static __attribute__((noinline)) void multiply(const panel_product *p, int64_t pitch) {
  switch (pitch / LANES) {
  case 1: multiply_by(*p, 1); break;
  case 2: multiply_by(*p, 2); break;
  default: multiply_by(*p, 3);
  }
}

static void score_panel(const sn__query_rows *rows, const sn__token_block *keys) {
  const panel_product product = {.a = keys->data,
                                 .lines = keys->count,
                                 .depth = rows->depth,
                                 .line_stride = keys->token_stride,
                                 .depth_stride = keys->feature_stride,
                                 .b = rows->queries,
                                 .c = rows->scores};
  multiply(&product, rows->pitch);
}

static void mix_panel(const sn__query_rows *rows, const sn__token_block *values) {
  const panel_product product = {.a = values->data,
                                 .lines = rows->width,
                                 .depth = values->count,
                                 .line_stride = values->feature_stride,
                                 .depth_stride = values->token_stride,
                                 .b = rows->scores,
                                 .factors = rows->factors,
                                 .c = rows->sums};
  multiply(&product, rows->pitch);
}

/* Four keys of four rows. */
INLINE void mask_quads(float *scores, int64_t pitch, const sn__mask_block *mask, int64_t row, int64_t key) {
  if (!mask->is_bool) {
    quad terms[4];
    load_across(terms, mask->rows + row, key);
    EACH(i, 4) store_quad(scores + i * pitch, load_quad(scores + i * pitch) + terms[i]);
    return;
  }
  int32_t words[4];
  EACH(i, 4) memcpy(&words[i], (const uint8_t *)mask->rows[row + i] + key, sizeof words[i]);
  const quad_mask bytes = {words[0], words[1], words[2], words[3]};
  const quad_mask fill = (quad_mask)(quad){mask->fill, mask->fill, mask->fill, mask->fill};
  EACH(i, 4) {
    const quad_mask hidden = (((bytes >> 8 * i) & 0xff) == 0) ^ -(int32_t)mask->true_hides;
    quad *line = (quad *)(scores + i * pitch);
    *line = (quad)((hidden & fill) | (~hidden & (quad_mask)*line));
  }
}

static void mask_panel(const sn__query_rows *rows, const sn__mask_block *mask) {
  const int64_t pitch = rows->pitch, keys = mask->keys;
  float *const scores = rows->scores;
  bool is_shared = !mask->is_bool;
  for (int64_t r = 1; is_shared && r < pitch; r++) is_shared = mask->rows[r] == mask->rows[0];
  if (is_shared) {
    const float *terms = mask->rows[0];
    for (int64_t key = 0; key < keys; key++) {
      const float term = terms[key * mask->key_stride];
      for (float *at = scores + key * pitch, *end = at + pitch; at != end; at += LANES)
        vf_store(at, vf_load(at) + term);
    }
    return;
  }
  const int64_t whole = mask->key_stride ? keys - keys % 4 : 0;
  for (int64_t r = 0; r < pitch; r += 4)
    for (int64_t key = 0; key < whole; key += 4) mask_quads(scores + key * pitch + r, pitch, mask, r, key);
  for (int64_t key = whole; key < keys; key++)
    for (int64_t r = 0; r < pitch; r++)
      scores[key * pitch + r] = masked(scores[key * pitch + r], mask, r, key);
}

/* A NaN may get past the maximum, but not past the total. */
INLINE void weigh_panel_by(sn__query_rows rows, int64_t keys, const int vectors) {
  const int pitch = vectors * LANES;
  vf top[SN__PANEL_VECTORS], sums[SN__PANEL_VECTORS];
  float *const end = rows.scores + keys * pitch;
  EACH(v, vectors) top[v] = vf_load(rows.highest + v * LANES);
  for (const float *line = rows.scores; line != end; line += pitch)
    EACH(v, vectors) top[v] = vf_max(vf_load(line + v * LANES), top[v]);
  EACH(v, vectors) {
    const vf before = vf_load(rows.highest + v * LANES);
    vf_store(rows.highest + v * LANES, top[v]);
    top[v] = shift_for(top[v]);
    vf_store(rows.factors + v * LANES, weight_of(before - top[v]));
    sums[v] = vf_zero();
  }
  for (float *line = rows.scores; line != end; line += pitch) {
    EACH(v, vectors) {
      const vf weight = weight_of(vf_load(line + v * LANES) - top[v]);
      vf_store(line + v * LANES, weight);
      sums[v] += weight;
    }
  }
  EACH(v, vectors) {
    float *total = rows.total + v * LANES;
    vf_store(total, vf_fma(vf_load(total), vf_load(rows.factors + v * LANES), sums[v]));
  }
}

static void weigh_panel(const sn__query_rows *rows, int64_t keys) {
  switch (rows->pitch / LANES) {
  case 1: weigh_panel_by(*rows, keys, 1); break;
  case 2: weigh_panel_by(*rows, keys, 2); break;
  default: weigh_panel_by(*rows, keys, 3);
  }
}

/* Rows */

/* A register tile is up to this many rows, by this many keys or vectors of a value. */
enum { TILE_ROWS = 3, TILE_COLUMNS = 4 };

INLINE int64_t size_of(const sn_dtype dtype) {
  return dtype == SN_F32 ? sizeof(float) : sizeof(uint16_t);
}

INLINE vf load_features(const char *from, const sn_dtype dtype) {
  typedef uint16_t halves __attribute__((vector_size(LANES * 2), aligned(2)));
  if (dtype == SN_F32) return vf_load((const float *)from);
  if (dtype == SN_F16) return vf_load_f16((const uint16_t *)from);
  return (vf)(__builtin_convertvector(*(const halves *)from, vu) << 16);
}

/* Where a sweep has got to in the memory that it fetches ahead. */
typedef struct cursor {
  uintptr_t places[SN__FETCHED_STREAMS];
  uintptr_t step; /* of each, for each vector that the sweep reads */
} cursor;

INLINE void fetch_ahead(cursor *at, const int vectors, const sn_dtype dtype) {
  enum { CACHE_LINE = 64 };
  EACH(i, SN__FETCHED_STREAMS) {
    UNROLL for (int64_t b = 0; b < vectors * LANES * size_of(dtype) / SN__FETCHED_STREAMS; b += CACHE_LINE)
        __builtin_prefetch((const void *)(at->places[i] + b), 0, 2); /* NOLINT(performance-no-int-to-ptr) */
    at->places[i] += at->step * vectors;
  }
}

/* The sum of the lanes of each of four vectors. */
INLINE quad sum_each(const vf vectors[4]) {
  quad folded[4];
  EACH(i, 4) {
    const vf v = vectors[i];
    folded[i] = (quad){v[0], v[1], v[2], v[3]};
    UNROLL for (int at = 4; at < LANES; at += 4) folded[i] += (quad){v[at], v[at + 1], v[at + 2], v[at + 3]};
  }
  transpose_quads(folded);
  return (folded[0] + folded[1]) + (folded[2] + folded[3]);
}

static void begin_rows(const sn__query_rows *rows, const void *const *from, float scale) {
  for (int64_t r = 0; r < rows->count; r++)
    for (int64_t k = 0; k < rows->depth; k += LANES)
      vf_store(rows->queries + r * rows->depth + k, vf_load((const float *)from[r] + k) * scale);
  memset(rows->sums, 0, (size_t)(rows->count * rows->width) * sizeof(float));
}

static void end_rows(const sn__query_rows *rows, float *const *to) {
  for (int64_t r = 0; r < rows->count; r++)
    for (int64_t k = 0; k < rows->width; k += LANES)
      vf_store(to[r] + k, vf_load(rows->sums + r * rows->width + k) * rows->factors[r]);
}

INLINE void score_tiles(const sn__query_rows *rows, int64_t row, sn__token_block keys, cursor *at,
                        const int height, const sn_dtype dtype) {
  const int64_t depth = rows->depth, token_bytes = keys.token_stride * size_of(dtype);
  const float *queries = rows->queries + row * depth;
  float *scores = rows->scores + row * SN__KEY_BLOCK;
  for (int64_t key = 0; key < keys.count; key += TILE_COLUMNS) {
    const char *from[TILE_COLUMNS];
    vf sums[TILE_ROWS][TILE_COLUMNS];
    EACH(j, TILE_COLUMNS) from[j] = (const char *)keys.data + sn__min(key + j, keys.count - 1) * token_bytes;
    EACH(i, height) EACH(j, TILE_COLUMNS) sums[i][j] = vf_zero();
    for (int64_t k = 0; k < depth; k += LANES) {
      fetch_ahead(at, TILE_COLUMNS, dtype);
      EACH(j, TILE_COLUMNS) {
        const vf x = load_features(from[j] + k * size_of(dtype), dtype);
        EACH(i, height) sums[i][j] = vf_fma(x, vf_load(queries + i * depth + k), sums[i][j]);
      }
    }
    EACH(i, height) store_quad(scores + i * SN__KEY_BLOCK + key, sum_each(sums[i]));
  }
}

INLINE void mix_tile(const sn__query_rows *rows, int64_t row, sn__token_block values, int64_t feature,
                     cursor *at, const int height, const int vectors, const sn_dtype dtype) {
  const int64_t width = rows->width, token_bytes = values.token_stride * size_of(dtype);
  const float *weights = rows->scores + row * SN__KEY_BLOCK;
  float *to = rows->sums + row * width + feature;
  vf sums[TILE_ROWS][TILE_COLUMNS];
  EACH(i, height) EACH(v, vectors) sums[i][v] = vf_load(to + i * width + v * LANES) * rows->factors[row + i];
  for (int64_t key = 0; key < values.count; key++) {
    const char *from = (const char *)values.data + key * token_bytes + feature * size_of(dtype);
    fetch_ahead(at, vectors, dtype);
    EACH(v, vectors) {
      const vf x = load_features(from + v * LANES * size_of(dtype), dtype);
      EACH(i, height) sums[i][v] = vf_fma(x, vf_splat(weights[i * SN__KEY_BLOCK + key]), sums[i][v]);
    }
  }
  EACH(i, height) EACH(v, vectors) vf_store(to + i * width + v * LANES, sums[i][v]);
}

INLINE void mix_tiles(const sn__query_rows *rows, int64_t row, sn__token_block values, cursor *at,
                      const int height, const sn_dtype dtype) {
  int64_t k = 0;
  for (; k + TILE_COLUMNS * LANES <= rows->width; k += TILE_COLUMNS * LANES)
    mix_tile(rows, row, values, k, at, height, TILE_COLUMNS, dtype);
  for (; k < rows->width; k += LANES) mix_tile(rows, row, values, k, at, height, 1, dtype);
}

INLINE void sweep_rows(const sn__query_rows *rows, const sn__token_block *block, const bool mixes,
                       const sn_dtype dtype) {
  cursor at = {{block->ahead[0], block->ahead[1]}};
  if (block->fetches_ahead)
    at.step = (uintptr_t)sn__ceil_div(LANES * size_of(dtype),
                                      SN__FETCHED_STREAMS * sn__ceil_div(rows->count, TILE_ROWS));
  for (int64_t row = 0; row < rows->count; row += TILE_ROWS) {
    UNROLL for (int height = 1; height <= TILE_ROWS; height++) {
      if (height != sn__min(rows->count - row, TILE_ROWS)) continue;
      if (mixes)
        mix_tiles(rows, row, *block, &at, height, dtype);
      else
        score_tiles(rows, row, *block, &at, height, dtype);
    }
  }
}

INLINE void sweep_rows_of_type(const sn__query_rows *rows, const sn__token_block *block, const bool mixes) {
  switch (block->dtype) {
  case SN_F16: sweep_rows(rows, block, mixes, SN_F16); break;
  case SN_BF16: sweep_rows(rows, block, mixes, SN_BF16); break;
  default: sweep_rows(rows, block, mixes, SN_F32);
  }
}

static void score_rows(const sn__query_rows *rows, const sn__token_block *keys) {
  sweep_rows_of_type(rows, keys, false);
}

static void mix_rows(const sn__query_rows *rows, const sn__token_block *values) {
  sweep_rows_of_type(rows, values, true);
}

static void add_scaled(float *y, const float *x, int64_t count, float factor) {
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    vf_store_up_to(y + i, vf_fma(vf_load_up_to(x + i, left), vf_splat(factor), vf_load_up_to(y + i, left)),
                   left);
  }
}

static void mask_rows(const sn__query_rows *rows, const sn__mask_block *mask) {
  for (int64_t r = 0; r < rows->count; r++) {
    float *scores = rows->scores + r * SN__KEY_BLOCK;
    if (!mask->is_bool && mask->key_stride)
      add_scaled(scores, mask->rows[r], mask->keys, 1);
    else
      for (int64_t key = 0; key < mask->keys; key++) scores[key] = masked(scores[key], mask, r, key);
  }
}

static void weigh_rows(const sn__query_rows *rows, int64_t keys) {
  const int64_t whole = keys - keys % LANES;
  for (int64_t r = 0; r < rows->count; r++) {
    float *scores = rows->scores + r * SN__KEY_BLOCK;
    if (whole < keys)
      vf_store(scores + whole, vf_keep_first(vf_load(scores + whole), keys - whole, -INFINITY));
    const vf before = vf_splat(rows->highest[r]);
    vf top = before, sum = vf_zero();
    for (int64_t key = 0; key < keys; key += LANES) top = vf_max(vf_load(scores + key), top);
    rows->highest[r] = vf_greatest(top);
    const vf shift = shift_for(vf_splat(rows->highest[r]));
    for (int64_t key = 0; key < keys; key += LANES) {
      const vf weight = weight_of(vf_load(scores + key) - shift);
      vf_store(scores + key, weight);
      sum += weight;
    }
    rows->factors[r] = weight_of(before - shift)[0];
    rows->total[r] = rows->total[r] * rows->factors[r] + vf_sum(sum);
  }
}

/* Either form */

static void rescale(float *scores, int64_t count, float scale, float cap) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vf x = vf_load_up_to(scores + i, count - i) * scale;
    vf_store_up_to(scores + i, cap != 0 ? vf_tanh(x / cap) * cap : x, count - i);
  }
}

static bool hides_row(const sn__mask_block *mask, const void *row, float most) {
  const int64_t count = mask->key_stride ? mask->keys : 1;
  if (mask->is_bool) {
    static const uint8_t all_false[SN__KEY_BLOCK];
    return mask->true_hides ? !memchr(row, 0, (size_t)count) : memcmp(row, all_false, (size_t)count) == 0;
  }
  vf shown = vf_zero();
  for (int64_t key = 0; key < count; key += LANES) {
    const vf terms = vf_keep_first(vf_load_up_to((const float *)row + key, count - key), count - key, most);
    shown = vf_select(terms <= most, shown, vf_splat(1));
  }
  return vf_greatest(shown) == 0;
}

/* The last row comes first, since it sees most under a causal mask. */
static bool hides(const sn__mask_block *mask, int64_t rows, float most) {
  if (mask->is_bool && !(mask->fill <= most)) return false;
  for (int64_t r = rows - 1; r >= 0; r--) {
    const bool repeats = r + 1 < rows && mask->rows[r] == mask->rows[r + 1];
    if (!repeats && !hides_row(mask, mask->rows[r], most)) return false;
  }
  return true;
}

SN__DEFINE_KERNELS(sn__attention_kernels) = {.lanes = LANES,
                                             .panel = {.begin = begin_panel,
                                                       .score = score_panel,
                                                       .mask = mask_panel,
                                                       .weigh = weigh_panel,
                                                       .mix = mix_panel,
                                                       .end = end_panel},
                                             .rows = {.begin = begin_rows,
                                                      .score = score_rows,
                                                      .mask = mask_rows,
                                                      .weigh = weigh_rows,
                                                      .mix = mix_rows,
                                                      .end = end_rows},
                                             .rescale = rescale,
                                             .hides = hides,
                                             .add_scaled = add_scaled};
