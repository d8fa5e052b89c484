#include "kernels/simd/lean.h"

#include "kernels/simd/coded_vector.h"
#include "kernels/simd/int8_map.h"

#include <math.h>

/* Tables */

#if defined(SN__BUILD_AVX512)
#define HAS_VECTOR_TABLES

/* A permute of two registers picks among 64 words, so two of them cover the table, a pair of entries to a
 * word. */
typedef struct vector_table {
  __m512i parts[4];
} vector_table;

INLINE void table_load(vector_table *t, const uint8_t table[256]) {
  memcpy(t->parts, table, sizeof t->parts);
}

INLINE __m512i pairs_at(const vector_table *t, __m512i index) {
  const __m512i low = _mm512_permutex2var_epi16(t->parts[0], index, t->parts[1]);
  const __m512i high = _mm512_permutex2var_epi16(t->parts[2], index, t->parts[3]);
  return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(64)), low, high);
}

INLINE vb table_apply(const vector_table *t, vb x) {
  const __mmask64 odd_places = 0xaaaaaaaaaaaaaaaaU;
  const __m512i even = pairs_at(t, _mm512_srli_epi16((__m512i)x, 1));
  const __m512i odd = pairs_at(t, _mm512_srli_epi16((__m512i)x, 9));
  const __m512i first = _mm512_mask_blend_epi8(odd_places, even, _mm512_slli_epi16(odd, 8));
  const __m512i second = _mm512_mask_blend_epi8(odd_places, _mm512_srli_epi16(even, 8), odd);
  return (vb)_mm512_mask_blend_epi8(_mm512_test_epi8_mask((__m512i)x, _mm512_set1_epi8(1)), first, second);
}

#elif defined(SN__BUILD_AVX2)
#define HAS_VECTOR_TABLES

/* A shuffle picks among 16 entries, and gives 0 for a negative index. Each half of the table is kept as the
 * differences between its 8 rows, and an index that goes down by 16 each time collects those up to its own.
 */
typedef struct vector_table {
  __m256i rows[16];
} vector_table;

INLINE void table_load(vector_table *t, const uint8_t table[256]) {
  __m256i before = _mm256_setzero_si256();
  UNROLL for (int i = 0; i < 16; i++) {
    const __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
    if (i == 8) before = _mm256_setzero_si256();
    t->rows[i] = row ^ before;
    before = row;
  }
}

INLINE vb table_apply(const vector_table *t, vb x) {
  vb index = x & 127;
  __m256i low = _mm256_setzero_si256(), high = low;
  UNROLL for (int i = 0; i < 8; i++) {
    low ^= _mm256_shuffle_epi8(t->rows[i], (__m256i)index);
    high ^= _mm256_shuffle_epi8(t->rows[8 + i], (__m256i)index);
    index -= 16;
  }
  return (vb)_mm256_blendv_epi8(low, high, (__m256i)x);
}

#elif defined(SN__BUILD_NEON)
#define HAS_VECTOR_TABLES

typedef struct vector_table {
  uint8x16x4_t parts[4];
} vector_table;

INLINE void table_load(vector_table *t, const uint8_t table[256]) {
  memcpy(t->parts, table, sizeof t->parts);
}

INLINE vb table_apply(const vector_table *t, vb x) {
  uint8x16_t y = vqtbl4q_u8(t->parts[0], x);
  UNROLL for (int i = 1; i < 4; i++) y = vqtbx4q_u8(y, t->parts[i], x - (uint8_t)(64 * i));
  return y;
}
#endif

static void look_up(uint8_t *y, const uint8_t *x, int64_t rows, int64_t columns, int64_t stride,
                    const uint8_t table[256]) {
  if (stride == columns) {
    columns *= rows;
    rows = 1;
  }
#ifdef HAS_VECTOR_TABLES
  vector_table t;
  table_load(&t, table);
#endif
  for (int64_t row = 0; row < rows; row++) {
    int64_t at = row * stride;
    const int64_t end = at + columns;
#ifdef HAS_VECTOR_TABLES
    for (; at + QUAD <= end; at += QUAD) {
      vb v;
      memcpy(&v, x + at, sizeof v);
      vb_store_first(y + at, table_apply(&t, v), QUAD);
    }
#endif
#if defined(SN__BUILD_AVX512)
    if (at == end) continue;
    const vb rest = (vb)_mm512_maskz_loadu_epi8(UINT64_MAX >> (QUAD - (end - at)), x + at);
    vb_store_first(y + at, table_apply(&t, rest), end - at);
#else
#if defined(SN__BUILD_AVX2)
    if (at + QUAD / 2 <= end) {
      const vb half = (vb)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(x + at)));
      vb_store_first(y + at, table_apply(&t, half), QUAD / 2);
      at += QUAD / 2;
    }
#endif
    for (; at < end; at++) y[at] = table[x[at]];
#endif
  }
}

/* Functions of two operands */

#define EACH_VECTOR UNROLL for (int i = 0; i < vectors; i++)

INLINE void load_values(vf v[4], const sn__coded_operand *x, const decoder *d, int64_t row, int64_t column,
                        int vectors, int64_t count) {
  const int64_t start = row * x->stride;
  const bool is_coded = x->quantiser.dtype != SN_F32;
  if (x->repeats) {
    const vf one = is_coded ? decode(d, vi_splat(((const uint8_t *)x->data)[start])) * x->quantiser.scale
                            : vf_splat(((const float *)x->data)[start]);
    EACH_VECTOR v[i] = one;
  } else if (is_coded) {
    const uint8_t *codes = (const uint8_t *)x->data + start + column;
    EACH_VECTOR v[i] =
        decode(d, vi_load_bytes_up_to(codes + i * LANES, count - i * LANES)) * x->quantiser.scale;
  } else {
    const float *values = (const float *)x->data + start + column;
    EACH_VECTOR v[i] = vf_load_up_to(values + i * LANES, count - i * LANES);
  }
}

typedef struct combiner {
  sn__combination task;
  decoder a, b, c;
  encoder y;
  float to_steps;
} combiner;

INLINE void combine_columns(const combiner *c, int64_t row, int64_t column, int vectors, int64_t count) {
  const sn__combination *t = &c->task;
  vf a[4] = {{0}}, b[4] = {{0}};
  load_values(a, &t->a, &c->a, row, column, vectors, count);
  load_values(b, &t->b, &c->b, row, column, vectors, count);
  if (t->op == SN_BINARY_ADD) {
    EACH_VECTOR a[i] += b[i];
  } else if (t->op == SN_BINARY_MUL) {
    EACH_VECTOR a[i] *= b[i];
  } else if (t->op == SN_BINARY_SUB) {
    EACH_VECTOR a[i] -= b[i];
  } else {
    EACH_VECTOR a[i] = vf_select(a[i] < 0, a[i] * b[i], a[i]);
  }
  if (t->c.data) {
    load_values(b, &t->c, &c->c, row, column, vectors, count);
    EACH_VECTOR a[i] += b[i];
  }
  EACH_VECTOR a[i] *= c->to_steps;
  vb_store_first(t->y + row * t->columns + column, encode(&c->y, a, vectors), count);
}

INLINE combiner combiner_for(const sn__combination *task) {
  return (combiner){.task = *task,
                    .a = decoder_for(task->a.quantiser),
                    .b = decoder_for(task->b.quantiser),
                    .c = decoder_for(task->c.quantiser),
                    .y = encoder_for(task->y_quantiser, task->bounds),
                    .to_steps = 1 / task->y_quantiser.scale};
}

static void combine(const sn__combination *task) {
  const combiner c = combiner_for(task);
  for (int64_t row = 0; row < c.task.rows; row++) EACH_QUAD(c.task.columns, combine_columns, &c, row);
}

INLINE void add_columns(const combiner *c, vf a_steps, vf b_steps, int64_t column, int vectors,
                        int64_t count) {
  const uint8_t *a = (const uint8_t *)c->task.a.data + column, *b = (const uint8_t *)c->task.b.data + column;
  vf v[4] = {{0}};
  EACH_VECTOR v[i] = vf_fma(decode(&c->a, vi_load_bytes_up_to(a + i * LANES, count - i * LANES)), a_steps,
                            decode(&c->b, vi_load_bytes_up_to(b + i * LANES, count - i * LANES)) * b_steps);
  vb_store_first(c->task.y + column, encode(&c->y, v, vectors), count);
}

static void add_codes(const sn__combination *task) {
  const combiner c = combiner_for(task);
  const float unit = task->y_quantiser.scale;
  const vf a_steps = vf_splat(task->a.quantiser.scale / unit),
           b_steps = vf_splat(task->b.quantiser.scale / unit);
  EACH_QUAD(c.task.columns, add_columns, &c, a_steps, b_steps);
}

/* For each of some columns, what a step of `a` is worth in steps of y, on either side of 0, and what is
 * added.
 */
typedef struct column_terms {
  _Alignas(64) float above[SN__MOST_SHORT_COLUMNS], below[SN__MOST_SHORT_COLUMNS],
      shift[SN__MOST_SHORT_COLUMNS];
} column_terms;

static void work_out_terms(column_terms *terms, const sn__combination *t, int64_t period) {
  const decoder b_decoder = decoder_for(t->b.quantiser), c_decoder = decoder_for(t->c.quantiser);
  const float unit = t->y_quantiser.scale;
  const vf step = vf_splat(t->a.quantiser.scale / unit);
  for (int64_t j = 0; j < t->columns; j += LANES) {
    vf b[4] = {{0}}, c[4] = {{0}};
    load_values(b, &t->b, &b_decoder, 0, j, 1, t->columns - j);
    if (t->c.data) load_values(c, &t->c, &c_decoder, 0, j, 1, t->columns - j);
    const bool scales = t->op == SN_BINARY_MUL || t->op == SN_BINARY_PRELU;
    if (!scales) c[0] += t->op == SN_BINARY_ADD ? b[0] : -b[0];
    /* A factor that overflowed would make NaN of a 0. */
    const vf factor = scales ? vf_clamp(step * b[0], vf_splat(-0x1p100F), vf_splat(0x1p100F)) : step;
    vf_store(terms->above + j, t->op == SN_BINARY_PRELU ? step : factor);
    vf_store(terms->below + j, factor);
    vf_store(terms->shift + j, c[0] / unit);
  }
  for (int64_t done = t->columns; done < period; done *= 2) {
    const size_t bytes = (size_t)(done < period - done ? done : period - done) * sizeof(float);
    memcpy(terms->above + done, terms->above, bytes);
    memcpy(terms->below + done, terms->below, bytes);
    memcpy(terms->shift + done, terms->shift, bytes);
  }
}

INLINE void map_columns(const combiner *c, const column_terms *terms, bool bends, int64_t first,
                        int64_t column, int vectors, int64_t count) {
  const uint8_t *a = (const uint8_t *)c->task.a.data + first + column;
  vf v[4] = {{0}};
  EACH_VECTOR {
    const int64_t j = column + i * LANES;
    const vf x = decode(&c->a, vi_load_bytes_up_to(a + i * LANES, count - i * LANES));
    const vf above = vf_load(terms->above + j);
    v[i] = vf_fma(x, bends ? vf_select(x < 0, vf_load(terms->below + j), above) : above,
                  vf_load(terms->shift + j));
  }
  vb_store_first(c->task.y + first + column, encode(&c->y, v, vectors), count);
}

/* The terms repeat for as many rows as fill whole quads, so that narrow rows waste no lanes. */
static void combine_by_column(const sn__combination *task) {
  const combiner c = combiner_for(task);
  const int64_t count = task->rows * task->columns;
  int64_t period = task->columns;
  while ((period % QUAD || period < 4 * QUAD) && 2 * period <= SN__MOST_SHORT_COLUMNS) period *= 2;
  column_terms terms;
  work_out_terms(&terms, task, period);
  for (int64_t first = 0; first < count; first += period) {
    const int64_t left = count - first < period ? count - first : period;
    if (c.task.op == SN_BINARY_PRELU)
      EACH_QUAD(left, map_columns, &c, &terms, true, first);
    else
      EACH_QUAD(left, map_columns, &c, &terms, false, first);
  }
}

/* Pools */

/* Runs the statement that follows with `tap` at each tap of the window that starts at `first`. */
#define EACH_TAP(tap, t, first)                                                                 \
  for (int64_t z_ = 0; z_ < (t).taps[0]; z_++)                                                  \
    for (int64_t y_ = 0; y_ < (t).taps[1]; y_++)                                                \
      for (int64_t x_ = 0, (tap) = (first) + z_ * (t).tap_strides[0] + y_ * (t).tap_strides[1]; \
           x_ < (t).taps[2]; x_++, (tap) += (t).tap_strides[2])

/* Maxima go 16 bytes at a time on every instruction set, since pixels are often no wider. */
typedef uint8_t sixteen __attribute__((vector_size(16)));

INLINE sixteen greater_bytes(sixteen a, sixteen b) {
#if defined(__x86_64__)
  return (sixteen)_mm_max_epu8((__m128i)a, (__m128i)b);
#elif defined(__aarch64__)
  return vmaxq_u8(a, b);
#else
  const sixteen mask = (sixteen)(a > b);
  return (a & mask) | (b & ~mask);
#endif
}

/* `parts` of `bytes` channels each. */
INLINE void max_columns(const sn__coded_pooling *task, int64_t channel, int parts, size_t bytes) {
  const sn__coded_pooling t = *task;
  const sixteen flip = (sixteen){0} + (uint8_t)sn__sign_bit(t.x_quantiser.dtype);
  for (int64_t pixel = 0; pixel < t.pixels; pixel++) {
    sixteen best[4] = {{0}};
    EACH_TAP(tap, t, pixel * t.x_stride + channel) {
      UNROLL for (int i = 0; i < parts; i++) {
        sixteen v = {0};
        memcpy(&v, t.x + tap + i * sizeof v, bytes);
        best[i] = greater_bytes(best[i], v ^ flip);
      }
    }
    UNROLL for (int i = 0; i < parts; i++) {
      const sixteen v = best[i] ^ flip;
      memcpy(t.y + pixel * t.y_stride + channel + i * sizeof v, &v, bytes);
    }
  }
}

/* The last step backs up over the one before it. */
static void max_pool(const sn__coded_pooling *t) {
  const int64_t channels = t->channels;
  int64_t at = 0;
  for (; at + 64 <= channels; at += 64) max_columns(t, at, 4, 16);
  for (; channels >= 16 && at < channels; at += 16)
    max_columns(t, at + 16 <= channels ? at : channels - 16, 1, 16);
  for (; channels >= 4 && at < channels; at += 4)
    max_columns(t, at + 4 <= channels ? at : channels - 4, 1, 4);
  for (; at < channels; at++) max_columns(t, at, 1, 1);
}

INLINE void average_columns(const sn__coded_pooling *task, int64_t channel, int vectors, int64_t count) {
  const sn__coded_pooling t = *task;
  const encoder e = encoder_for(t.y_quantiser, sn__steps_within(t.y_quantiser, -INFINITY, INFINITY));
  const int32_t flip = sn__sign_bit(t.x_quantiser.dtype);
  const int32_t zeros = (int32_t)(t.taps[0] * t.taps[1] * t.taps[2]) * sn__unsigned_zero(t.x_quantiser);
  const float to_steps = t.x_quantiser.scale / t.y_quantiser.scale;
  for (int64_t pixel = 0; pixel < t.pixels; pixel++) {
    vi sums[4] = {{0}};
    EACH_TAP(tap, t, pixel * t.x_stride + channel) {
      EACH_VECTOR sums[i] += vi_load_bytes_up_to(t.x + tap + i * LANES, count - i * LANES) ^ flip;
    }
    /* Dividing keeps an average that lies halfway between two codes there. */
    vf v[4] = {{0}};
    EACH_VECTOR v[i] = vf_from_ints(sums[i] - zeros) / t.divisor * to_steps;
    vb_store_first(t.y + pixel * t.y_stride + channel, encode(&e, v, vectors), count);
  }
}

static void average_pool(const sn__coded_pooling *t) {
  EACH_QUAD(t->channels, average_columns, t);
}

SN__DEFINE_KERNELS(sn__int8_map_kernels) = {.look_up = look_up,
                                            .combine = combine,
                                            .add_codes = add_codes,
                                            .combine_by_column = combine_by_column,
                                            .max_pool = max_pool,
                                            .average_pool = average_pool};
