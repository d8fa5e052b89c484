#include "kernels/simd/lean.h"

#include "kernels/simd/coded_vector.h"
#include "kernels/simd/int8_conv.h"

#include <math.h>

/* Terms */

/* Of a comparison, whose true lanes read as NaN. */
INLINE bool any_lane(vi mask) {
  return vf_has_nan((vf)mask);
}

static void prepare(sn__filter_terms *terms, const sn__filters *filters) {
  const sn__filters f = *filters;
  const int32_t flip = sn__sign_bit(f.dtype);
  vi zeros = {0}, large = {0};
  for (int64_t j = 0; j < f.count; j += LANES) {
    const int64_t left = f.count - j;
    const vf scale = (f.scales ? vf_load_up_to(f.scales + j, left) * f.scale : vf_splat(f.scale)) / f.unit;
    const vf shift = f.bias ? vf_load_up_to(f.bias + j, left) / f.unit : vf_zero();
    vf_store(terms->scale + j, scale);
    vf_store(terms->shift + j, shift);
    large |= ~((vf_abs(scale) <= 0.5F) & (vf_abs(shift) <= 0x1p29F));
    vi initial = {0};
    if (f.integer_bias && left >= LANES) initial = vi_load(f.integer_bias + j);
    if (f.integer_bias && left < LANES) memcpy(&initial, f.integer_bias + j, (size_t)left * sizeof(int32_t));
    vi_store(terms->initial + j, initial);
    vi zero = (f.zeros ? vi_load_bytes_up_to(f.zeros + j, left) ^ flip : vi_splat(f.zero + flip)) - 128;
    zero &= vi_lanes() < (int32_t)left;
    vi_store(terms->zero + j, zero);
    zeros |= zero != 0;
  }
  terms->has_zeros = any_lane(zeros);
  terms->is_moderate = !any_lane(large);
}

static void start_sums(int32_t *initial, const int32_t *bias, const int32_t *column_sums, int32_t factor,
                       int64_t columns) {
  for (int64_t j = 0; j < columns; j += LANES)
    vi_store(initial + j, vi_multiply_add(vi_load(column_sums + j), vi_splat(factor), vi_load(bias + j)));
}

/* The weights' zero points */

/* Elements of one byte are made unsigned by `flip`. */
INLINE uint32_t sum_elements(const uint8_t *from, int64_t bytes, int a_bytes, uint8_t flip) {
  vu sums = {0};
  uint32_t sum = 0;
  int64_t at = 0;
  for (; at + QUAD <= bytes; at += QUAD) {
    vi pairs = vi_load(from + at);
    if (a_bytes == 1) pairs = vi_byte_pair_products((vi)((vb)pairs ^ flip), vi_splat(0x01010101));
    sums += (vu)vi_pair_products(pairs, vi_splat(0x10001));
  }
  KEEP_ROLLED for (; at < bytes; at += a_bytes) {
    int16_t element = (uint8_t)(from[at] ^ flip);
    if (a_bytes == 2) memcpy(&element, from + at, sizeof element);
    sum += (uint32_t)element;
  }
  UNROLL for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
  return sum;
}

static void sum_rows(int32_t *row_sums, const sn__igemm_rows *a, const sn__igemm_kernels *form, int64_t rows,
                     int64_t depth, int32_t zero) {
  const int a_bytes = form->a_bytes;
  const uint32_t zeros = (uint32_t)depth * (uint32_t)(a_bytes == 1 ? zero : zero - form->a_shift);
  for (int64_t i = 0; i < rows; i++) {
    const uint8_t *row =
        (const uint8_t *)a->data + (a->row_offsets ? a->row_offsets[i] : i * a->stride) * a_bytes;
    const uint32_t sum = a_bytes == 1 ? sum_elements(row, depth, 1, (uint8_t)form->a_shift)
                                      : sum_elements(row, 2 * depth, 2, 0);
    row_sums[i] = (int32_t)(sum - zeros);
  }
}

static void subtract_zeros(int32_t *tile, const int32_t *row_sums, const int32_t *zeros, int64_t rows,
                           int64_t columns) {
  for (int64_t j = 0; j < columns; j += LANES) {
    const vi less = -vi_load(zeros + j);
    for (int64_t i = 0; i < rows; i++) {
      int32_t *sums = tile + i * SN__SUMS_STRIDE + j;
      vi_store(sums, vi_multiply_add(less, vi_splat(row_sums[i]), vi_load(sums)));
    }
  }
}

/* Requantisation */

/* The two common cases each get a loop with no branches, in which the codes clamp by saturating. */
typedef enum variant { PLAIN, CODED_RESIDUAL, GENERAL } variant;

INLINE vf residual_at(const sn__requantisation *t, const decoder *d, variant kind, int64_t at, int64_t left) {
  if (kind == GENERAL && t->residual_quantiser.dtype == SN_F32)
    return vf_load_up_to((const float *)t->residual + at, left);
  return decode(d, vi_load_bytes_up_to((const uint8_t *)t->residual + at, left));
}

INLINE void requantise_columns(const sn__requantisation *task, variant kind, int64_t column, int vectors,
                               int64_t count) {
  const sn__requantisation t = *task;
  const encoder e = encoder_for(t.y_quantiser, t.bounds);
  const decoder d = decoder_for(t.residual_quantiser);
  const vf low = vf_splat(t.rounding.low), high = vf_splat(t.rounding.high);
  vf scale[4] = {{0}}, shift[4] = {{0}}, v[4] = {{0}};
  UNROLL for (int i = 0; i < vectors; i++) {
    scale[i] = vf_load(t.terms->scale + column + i * LANES);
    shift[i] = vf_load(t.terms->shift + column + i * LANES);
  }
  for (int64_t row = 0; row < t.rows; row++) {
    UNROLL for (int i = 0; i < vectors; i++) {
      const int64_t j = column + i * LANES;
      v[i] = vf_fma(vf_from_ints(vi_load(t.sums + row * SN__SUMS_STRIDE + j)), scale[i], shift[i]);
      if (kind == CODED_RESIDUAL || (kind == GENERAL && t.step != 0))
        v[i] = (vf_min(vf_max(v[i], low), high) + ROUNDER - ROUNDER) * t.step;
      if (kind == CODED_RESIDUAL || (kind == GENERAL && t.residual))
        v[i] = vf_fma(residual_at(&t, &d, kind, row * t.residual_stride + j, count - i * LANES),
                      vf_splat(t.residual_quantiser.scale), v[i]);
    }
    const int64_t at = row * t.y_stride + column;
    if (kind == GENERAL && t.y_quantiser.dtype == SN_F32) {
      UNROLL for (int i = 0; i < vectors; i++)
          vf_store_up_to((float *)t.y + at + i * LANES, vf_clamp(v[i], e.low, e.high), count - i * LANES);
    } else {
      vb_store_first((uint8_t *)t.y + at, encode_as(&e, v, vectors, kind != GENERAL), count);
    }
  }
}

static void requantise(const sn__requantisation *t) {
  const bool saturates =
      t->y_quantiser.dtype != SN_F32 && t->bounds.high > 254.5F - (float)sn__unsigned_zero(t->y_quantiser);
  if (saturates && !t->residual && t->step == 0 && t->terms->is_moderate)
    EACH_QUAD(t->columns, requantise_columns, t, PLAIN);
  else if (saturates && t->residual && t->residual_quantiser.dtype != SN_F32 && t->step != 0 &&
           t->step + t->residual_quantiser.scale < 0x1p22F)
    EACH_QUAD(t->columns, requantise_columns, t, CODED_RESIDUAL);
  else
    EACH_QUAD(t->columns, requantise_columns, t, GENERAL);
}

INLINE void quantise_columns(uint8_t *y, const float *values, const encoder *e, float to_steps,
                             int64_t column, int vectors, int64_t count) {
  vf v[4] = {{0}};
  UNROLL for (int i = 0; i < vectors; i++) v[i] = vf_load(values + column + i * LANES) * to_steps;
  vb_store_first(y + column, encode(e, v, vectors), count);
}

static void quantise(uint8_t *y, int64_t y_stride, const float *tile, int64_t rows, int64_t columns,
                     sn__quantiser quantiser) {
  const encoder e = encoder_for(quantiser, sn__steps_within(quantiser, -INFINITY, INFINITY));
  const float to_steps = 1 / quantiser.scale;
  for (int64_t row = 0; row < rows; row++)
    EACH_QUAD(columns, quantise_columns, y + row * y_stride, tile + row * SN__SUMS_STRIDE, &e, to_steps);
}

/* Depthwise */

static void load_taps(float *taps, const uint8_t *w, int64_t w_stride, int64_t count,
                      const sn__filters *filters, const sn__filter_terms *terms) {
  const int32_t flip = sn__sign_bit(filters->dtype);
  for (int64_t j = 0; j < filters->count; j += LANES) {
    const vi zero = vi_load(terms->zero + j) + 128;
    for (int64_t tap = 0; tap < count; tap++) {
      const vi codes = vi_load_bytes_up_to(w + tap * w_stride + j, filters->count - j) ^ flip;
      vf_store(taps + tap * SN__SUMS_COLUMNS + j, vf_from_ints(codes - zero));
    }
  }
}

static void pad_line(float *to, const sn__line *line) {
  const sn__line l = *line;
  if (l.begin == 0 && l.end == l.places) return;
  for (int64_t channel = 0; channel < l.channels; channel += LANES, to += l.places * LANES) {
    for (int64_t place = 0; place < l.begin; place++) vf_store(to + place * LANES, vf_zero());
    for (int64_t place = l.end; place < l.places; place++) vf_store(to + place * LANES, vf_zero());
  }
}

INLINE void load_vectors(float *to, const sn__line *line, const sn__coded_pixels *from, int64_t channel,
                         int vectors, int64_t count) {
  const sn__line l = *line;
  const sn__coded_pixels f = *from;
  const decoder d = decoder_for(f.quantiser);
  const int64_t apart = l.places * LANES;
  to += channel * l.places;
  for (int64_t place = l.begin; place < l.end; place++) {
    const uint8_t *pixel = f.x + (place - l.begin) * f.stride + channel;
    if (channel == 0) prefetch_past(pixel, f.ahead);
    UNROLL for (int i = 0; i < vectors; i++)
        vf_store(to + i * apart + place * LANES,
                 decode(&d, vi_load_bytes_up_to(pixel + i * LANES, count - i * LANES)));
  }
}

static void load_line(float *to, const sn__line *line, const sn__coded_pixels *from) {
  pad_line(to, line);
  EACH_QUAD(line->channels, load_vectors, to, line, from);
}

INLINE void round_vectors(float *to, const sn__line *line, const sn__summed_pixels *from, int64_t channel,
                          int vectors) {
  const sn__line l = *line;
  const vf low = vf_splat(from->bounds.low), high = vf_splat(from->bounds.high);
  const vf less = vf_splat(ROUNDER - from->offset);
  const int32_t *sums = from->sums + channel;
  vf scale[4], shift[4];
  UNROLL for (int i = 0; i < vectors; i++) {
    scale[i] = vf_load(from->terms->scale + channel + i * LANES);
    shift[i] = vf_load(from->terms->shift + channel + i * LANES);
  }
  to += channel * l.places;
  for (int64_t place = l.begin; place < l.end; place++, sums += SN__SUMS_STRIDE) {
    UNROLL for (int i = 0; i < vectors; i++) {
      const vf steps = vf_fma(vf_from_ints(vi_load(sums + i * LANES)), scale[i], shift[i]);
      vf_store(to + (i * l.places + place) * LANES, vf_min(vf_max(steps, low), high) + ROUNDER - less);
    }
  }
}

static void round_line(float *to, const sn__line *line, const sn__summed_pixels *from) {
  int64_t channel = 0;
  pad_line(to, line);
  for (; channel + QUAD <= line->channels; channel += QUAD) round_vectors(to, line, from, channel, 4);
  for (; channel < line->channels; channel += LANES) round_vectors(to, line, from, channel, 1);
}

/* For a known width and stride, and no dilation: each place is loaded once, for all the taps that meet it. */
INLINE void add_line(vf sums[], const float *line, const float *taps, int group, int width, int stride) {
  vf w[5];
  UNROLL for (int k = 0; k < width; k++) w[k] = vf_load(taps + k * SN__SUMS_COLUMNS);
  UNROLL for (int place = 0; place < (group - 1) * stride + width; place++) {
    vf x = vf_load(line + place * LANES);
#if defined(SN__BUILD_AVX2) || defined(SN__BUILD_AVX512)
    __asm__("" : "+v"(x)); /* or the compiler loads it again for each product */
#endif
    UNROLL for (int k = 0; k < width;
                k++) if (place >= k && (place - k) % stride == 0 && (place - k) / stride < group)
        sums[(place - k) / stride] = vf_fma(x, w[k], sums[(place - k) / stride]);
  }
}

INLINE void add_any_line(vf sums[], const float *line, const float *taps, int group,
                         const sn__depthwise_row *r) {
  for (int64_t k = 0; k < r->width; k++) {
    const vf w = vf_load(taps + k * SN__SUMS_COLUMNS);
    UNROLL for (int i = 0; i < group; i++) sums[i] =
        vf_fma(vf_load(line + (i * r->stride + k * r->dilation) * LANES), w, sums[i]);
  }
}

/* A width of 0 stands for any window. */
INLINE void depthwise_by(int32_t *tile, const sn__depthwise_row *row, int group, int width, int stride) {
  const sn__depthwise_row r = *row;
  for (int64_t j = 0; j < r.channels; j += LANES) {
    const vi initial = vi_load(r.terms->initial + j);
    for (int64_t pixel = 0; pixel < r.pixels; pixel += group) {
      vf sums[SN__DEPTHWISE_GROUP];
      UNROLL for (int i = 0; i < group; i++) sums[i] = vf_zero();
      const float *taps = r.taps + r.first_tap * SN__SUMS_COLUMNS + j;
      const int64_t offset = j * r.places + pixel * r.stride * LANES;
      for (int64_t line = 0; line < r.line_count; line++, taps += r.width * SN__SUMS_COLUMNS) {
        if (width)
          add_line(sums, r.lines[line] + offset, taps, group, width, stride);
        else
          add_any_line(sums, r.lines[line] + offset, taps, group, &r);
      }
      UNROLL for (int i = 0; i < group; i++) vi_store(tile + (pixel + i) * SN__SUMS_STRIDE + j,
                                                      vi_add(__builtin_convertvector(sums[i], vi), initial));
    }
  }
}

/* Where groups of one pixel fewer cover the row, they waste less. */
INLINE void depthwise_of(int32_t *tile, const sn__depthwise_row *row, int width, int stride) {
  enum { GROUP = SN__DEPTHWISE_GROUP };
  if ((row->pixels + GROUP - 1) / GROUP * (GROUP - 1) >= row->pixels)
    depthwise_by(tile, row, GROUP - 1, width, stride);
  else
    depthwise_by(tile, row, GROUP, width, stride);
}

static void depthwise(int32_t *tile, const sn__depthwise_row *row) {
  const int64_t width = row->dilation == 1 ? row->width : 0;
  if (width == 3 && row->stride == 1)
    depthwise_of(tile, row, 3, 1);
  else if (width == 3 && row->stride == 2)
    depthwise_of(tile, row, 3, 2);
  else if (width == 5 && row->stride == 1)
    depthwise_of(tile, row, 5, 1);
  else
    depthwise_of(tile, row, 0, 0);
}

SN__DEFINE_KERNELS(sn__int8_conv_kernels) = {.lanes = LANES,
                                             .prepare = prepare,
                                             .requantise = requantise,
                                             .quantise = quantise,
                                             .start_sums = start_sums,
                                             .sum_rows = sum_rows,
                                             .subtract_zeros = subtract_zeros,
                                             .load_taps = load_taps,
                                             .load_line = load_line,
                                             .round_line = round_line,
                                             .depthwise = depthwise};
