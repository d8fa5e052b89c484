#include "kernels/simd/winograd.h"
#include "kernels/simd/vector.h"

/* F(4, 3) interpolates at 0, +-A, +-B and infinity. These points round several times less than the usual 1
 * and 2, and all the products of them below are exact. F(2, 3) takes 0, +-1 and infinity. */
#define A 0.625F
#define B 1.5F
#define AA (A * A)
#define BB (B * B)

enum { MAX_SIDE = 4, MAX_PATCH = SN__WINOGRAD_MAX_PATCH };

INLINE vf times_plus(float factor, vf a, vf b) {
  return vf_fma(vf_splat(factor), a, b);
}

/* The three transforms along one axis. */

INLINE void filter_line(sn__winograd_form form, const vf *g, vf *to) {
  if (form == SN__WINOGRAD_2) {
    to[0] = g[0];
    to[1] = (g[0] + g[2] + g[1]) * 0.5F;
    to[2] = (g[0] + g[2] - g[1]) * 0.5F;
    to[3] = g[2];
  } else if (form == SN__WINOGRAD_STRIDED) {
    to[0] = g[0];
    to[1] = g[0] + g[2];
    to[2] = g[2];
    to[3] = g[1];
  } else {
    const vf even_a = times_plus(AA, g[2], g[0]), even_b = times_plus(BB, g[2], g[0]);
    to[0] = g[0] * (1 / (AA * BB));
    to[1] = times_plus(A, g[1], even_a) * (1 / (2 * AA * (AA - BB)));
    to[2] = times_plus(-A, g[1], even_a) * (1 / (2 * AA * (AA - BB)));
    to[3] = times_plus(B, g[1], even_b) * (1 / (2 * BB * (BB - AA)));
    to[4] = times_plus(-B, g[1], even_b) * (1 / (2 * BB * (BB - AA)));
    to[5] = g[2];
  }
}

INLINE void input_line(sn__winograd_form form, const vf *d, vf *to) {
  if (form == SN__WINOGRAD_2) {
    to[0] = d[0] - d[2];
    to[1] = d[2] + d[1];
    to[2] = d[2] - d[1];
    to[3] = d[3] - d[1];
    return;
  }
  if (form == SN__WINOGRAD_STRIDED) {
    to[0] = d[0] - d[2];
    to[1] = d[2];
    to[2] = d[4] - d[2];
    to[3] = d[1];
    to[4] = d[3];
    return;
  }
  const vf even_a = times_plus(-BB, d[2], d[4]), odd_a = times_plus(-BB, d[1], d[3]);
  const vf even_b = times_plus(-AA, d[2], d[4]), odd_b = times_plus(-AA, d[1], d[3]);
  to[0] = times_plus(-AA, times_plus(-BB, d[0], d[2]), even_a);
  to[1] = times_plus(A, odd_a, even_a);
  to[2] = times_plus(-A, odd_a, even_a);
  to[3] = times_plus(B, odd_b, even_b);
  to[4] = times_plus(-B, odd_b, even_b);
  to[5] = times_plus(-AA, odd_a, times_plus(-BB, d[3], d[5]));
}

INLINE void output_line(sn__winograd_form form, const vf *m, vf *to) {
  if (form == SN__WINOGRAD_STRIDED) {
    to[0] = m[0] + m[1] + m[3];
    to[1] = m[2] + m[1] + m[4];
    return;
  }
  const vf even_a = m[1] + m[2], odd_a = m[1] - m[2];
  if (form == SN__WINOGRAD_2) {
    to[0] = m[0] + even_a;
    to[1] = m[3] + odd_a;
    return;
  }
  const vf even_b = m[3] + m[4], odd_b = m[3] - m[4];
  to[0] = m[0] + even_a + even_b;
  to[1] = times_plus(A, odd_a, odd_b * B);
  to[2] = times_plus(AA, even_a, even_b * BB);
  to[3] = times_plus(AA * A, odd_a, times_plus(BB * B, odd_b, m[5]));
}

INLINE void filters(sn__winograd_form form, float *to, int64_t position_stride, const float *taps,
                    int64_t count) {
  const int size = sn__winograd_sizes_of(form).filter;
  for (int64_t at = 0; at < count; at += LANES) {
    vf half[3][MAX_PATCH], line[3], whole[MAX_PATCH];
    UNROLL for (int j = 0; j < 3; j++) {
      UNROLL for (int i = 0; i < 3; i++) line[i] = vf_load(taps + (i * 3 + j) * count + at);
      filter_line(form, line, half[j]);
    }
    UNROLL for (int i = 0; i < size; i++) {
      UNROLL for (int j = 0; j < 3; j++) line[j] = half[j][i];
      filter_line(form, line, whole);
      UNROLL for (int j = 0; j < size; j++) vf_store(to + (i * size + j) * position_stride + at, whole[j]);
    }
  }
}

INLINE vf load(const float *from, bool whole, int64_t lanes) {
  return whole ? vf_load(from) : vf_load_first(from, lanes);
}

/* Hides from the compiler that a pointer is a multiple of a stride along. Otherwise it works out every
 * pixel's and position's address ahead of the loop over channels, which takes longer than the loop. */
#define ADVANCE(pointer, stride) \
  do {                           \
    (pointer) += (stride);       \
    __asm__("" : "+r"(pointer)); \
  } while (0)

/* One vector of channels. `pixels` lists the patch, or else it starts at `patch`, and then the new columns of
 * the next patch along are prefetched. Returns the energy in each lane. */
INLINE vf input_vector(sn__winograd_form form, float *to, int64_t position_stride, const float *const *pixels,
                       const float *patch, int64_t row_stride, int64_t pitch, int64_t channels, int64_t c,
                       bool listed, bool whole) {
  const sn__winograd_sizes sizes = sn__winograd_sizes_of(form);
  const int size = sizes.patch, step = sizes.side * sizes.stride;
  vf half[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], result[MAX_PATCH];
  vf energy[2] = {0}; /* in two parts, to shorten the chain of sums */
  if (!listed) ADVANCE(patch, c);
  UNROLL for (int j = 0; j < size; j++) {
    const float *pixel = patch;
    UNROLL for (int i = 0; i < size; i++) {
      line[i] = load(listed ? pixels[i * size + j] + c : pixel, whole, channels - c);
      energy[i % 2] = vf_fma(line[i], line[i], energy[i % 2]);
      if (!listed && j >= size - step) __builtin_prefetch(pixel + step * pitch);
      if (!listed) ADVANCE(pixel, row_stride);
    }
    input_line(form, line, half[j]);
    if (!listed) ADVANCE(patch, pitch);
  }
  ADVANCE(to, c);
  UNROLL for (int i = 0; i < size; i++) {
    UNROLL for (int j = 0; j < size; j++) line[j] = half[j][i];
    input_line(form, line, result);
    UNROLL for (int j = 0; j < size; j++) {
      vf_store(to, result[j]);
      ADVANCE(to, position_stride);
    }
  }
  return energy[0] + energy[1];
}

INLINE void add_squares(vf *sums, const float *const *pixels, int count, int64_t channels,
                        const float *counted, int64_t c, bool whole) {
  const vi mask = (vi)load(counted + c, whole, channels - c) != 0;
  UNROLL for (int i = 0; i < count; i++) {
    const vf v = (vf)((vi)load(pixels[i] + c, whole, channels - c) & mask);
    sums[i] = vf_fma(v, v, sums[i]);
  }
}

/* Adds the energy of each of a few pixels to the lanes of its sum. */
INLINE void energies(vf *sums, const float *const *pixels, int count, int64_t channels,
                     const float *counted) {
  int64_t c = 0;
  for (; c + LANES <= channels; c += LANES) add_squares(sums, pixels, count, channels, counted, c, true);
  if (c < channels) add_squares(sums, pixels, count, channels, counted, c, false);
}

INLINE float least_sum(const vf *sums, int count) {
  float least = __builtin_inff();
  for (int i = 0; i < count; i++) {
    const float sum = vf_sum(sums[i]);
    least = sum < least ? sum : least;
  }
  return least;
}

INLINE sn__winograd_energy input(sn__winograd_form form, float *to, int64_t position_stride,
                                 const float *const *pixels, const float *patch, int64_t row_stride,
                                 int64_t pitch, int64_t channels, const float *counted, bool listed) {
  const int size = sn__winograd_sizes_of(form).patch, first = (size - 1) / 2,
            across = form == SN__WINOGRAD_4 ? 2 : 1;
  const float *centre[4];
  vf whole = vf_zero(), central[4] = {0};
  UNROLL for (int i = 0; i < across * across; i++) {
    const int y = first + i / across, x = first + i % across;
    centre[i] = listed ? pixels[y * size + x] : patch + y * row_stride + x * pitch;
  }
  int64_t c = 0;
  for (; c + LANES <= channels; c += LANES)
    whole +=
        input_vector(form, to, position_stride, pixels, patch, row_stride, pitch, channels, c, listed, true);
  if (c < channels)
    whole +=
        input_vector(form, to, position_stride, pixels, patch, row_stride, pitch, channels, c, listed, false);
  energies(central, centre, across * across, channels, counted);
  return (sn__winograd_energy){.patch = vf_sum(whole), .centre = least_sum(central, across * across)};
}

static float least_window(sn__winograd_sizes sizes, const float *const *pixels, int64_t channels,
                          const float *counted, int rows, int columns) {
  vf thirds[MAX_PATCH][MAX_SIDE], windows[MAX_SIDE * MAX_SIDE];
  for (int y = 0; y < (rows - 1) * sizes.stride + 3; y++) {
    for (int x = 0; x < columns; x++) {
      vf three[3] = {0};
      energies(three, pixels + y * sizes.patch + x * sizes.stride, 3, channels, counted);
      thirds[y][x] = three[0] + three[1] + three[2];
    }
  }
  for (int y = 0, top = 0; y < rows; y++, top += sizes.stride)
    for (int x = 0; x < columns; x++)
      windows[y * columns + x] = thirds[top][x] + thirds[top + 1][x] + thirds[top + 2][x];
  return least_sum(windows, rows * columns);
}

static void traits(int32_t *to, const float *weights, int64_t channels, int64_t filters) {
  /* A patch that is transformed has values under 2^64, as its energy is finite. */
  const float huge = 0x1p32F, rounder = 0x1p23F;
  for (int64_t j = 0; j < filters; j += LANES) {
    vi found = vi_splat(0);
    for (int i = 0; i < SN__WINOGRAD_TAPS * channels; i++) {
      const vf w = vf_load(weights + i * filters + j), size = vf_abs(w);
      found |= (w != 0.0F) & (SN__USES_TAP << i / (int)channels | SN__USES_CHANNEL << i % (int)channels);
      found |= ((w > 0.0F) & SN__HAS_POSITIVE) | ((w < 0.0F) & SN__HAS_NEGATIVE);
      found |= (((size + rounder) - rounder != size) & SN__HAS_FRACTION) | (~(size < huge) & SN__HAS_HUGE);
    }
    memcpy(to + j, &found, sizeof found);
  }
}

/* Finishes and stores one row of a tile, and prefetches that of the next tile along. */
INLINE void store_row(const sn__winograd_tile *t, const vf *sums, int side, int64_t pixel, int64_t c,
                      bool whole) {
  const int64_t lanes = t->channels - c;
  float *y = t->y + c;
  const float *residual = t->residual;
  ADVANCE(y, pixel * t->pitch);
  if (residual) ADVANCE(residual, pixel * t->residual_pitch + c);
  UNROLL for (int j = 0; j < side; j++) {
    if (j >= t->columns) break;
    vf sum = sums[j];
    if (t->residual) {
      sum += load(residual, whole, lanes);
      __builtin_prefetch(residual + side * t->residual_pitch);
      ADVANCE(residual, t->residual_pitch);
    }
    sum = vf_clamp(sum, vf_splat(t->low), vf_splat(t->high));
    if (whole)
      vf_store(y, sum);
    else
      vf_store_first(y, sum, lanes);
    __builtin_prefetch(y + side * t->pitch, 1);
    ADVANCE(y, t->pitch);
  }
}

INLINE void output_vector(sn__winograd_form form, const sn__winograd_tile *t, int64_t c, bool whole) {
  const int size = sn__winograd_sizes_of(form).patch, side = sn__winograd_sizes_of(form).side;
  vf half[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], result[MAX_PATCH];
  const float *product = t->products;
  ADVANCE(product, c);
  UNROLL for (int i = 0; i < size; i++) {
    UNROLL for (int j = 0; j < size; j++) {
      line[j] = vf_load(product);
      ADVANCE(product, t->position_stride);
    }
    output_line(form, line, half[i]);
  }
  const vf bias = t->bias ? load(t->bias + c, whole, t->channels - c) : vf_zero();
  vf sums[MAX_SIDE][MAX_SIDE];
  UNROLL for (int j = 0; j < side; j++) {
    UNROLL for (int i = 0; i < size; i++) line[i] = half[i][j];
    output_line(form, line, result);
    UNROLL for (int i = 0; i < side; i++) sums[i][j] = result[i] + bias;
  }
  UNROLL for (int i = 0; i < side; i++) if (i < t->rows) store_row(t, sums[i], side, i * t->width, c, whole);
}

INLINE void plain_vector(sn__winograd_form form, const sn__winograd_tile *t, int64_t c, bool whole) {
  const int side = sn__winograd_sizes_of(form).side;
  const vf bias = t->bias ? load(t->bias + c, whole, t->channels - c) : vf_zero();
  for (int i = 0; i < t->rows; i++) {
    vf sums[MAX_SIDE];
    UNROLL for (int j = 0; j < side; j++) sums[j] =
        vf_load(t->products + (i * side + j) * t->position_stride + c) + bias;
    store_row(t, sums, side, i * t->width, c, whole);
  }
}

INLINE void plain_output(sn__winograd_form form, const sn__winograd_tile *tile) {
  for (int64_t c = 0; c < tile->channels; c += LANES)
    plain_vector(form, tile, c, c + LANES <= tile->channels);
}

INLINE void output(sn__winograd_form form, const sn__winograd_tile *shared) {
  const sn__winograd_tile tile = *shared; /* a copy, which the stores cannot alias */
  int64_t c = 0;
  for (; c + LANES <= tile.channels; c += LANES) output_vector(form, &tile, c, true);
  if (c < tile.channels) output_vector(form, &tile, c, false);
}

#define DEFINE_TRANSFORMS(name, form)                                                                  \
  static void filters_##name(float *to, int64_t position_stride, const float *taps, int64_t count) {   \
    filters(form, to, position_stride, taps, count);                                                   \
  }                                                                                                    \
  static sn__winograd_energy input_##name(float *to, int64_t position_stride, const float *patch,      \
                                          int64_t row_stride, int64_t pitch, int64_t channels,         \
                                          const float *counted) {                                      \
    return input(form, to, position_stride, NULL, patch, row_stride, pitch, channels, counted, false); \
  }                                                                                                    \
  static sn__winograd_energy edge_input_##name(float *to, int64_t position_stride,                     \
                                               const float *const *pixels, int64_t channels,           \
                                               const float *counted) {                                 \
    return input(form, to, position_stride, pixels, NULL, 0, 0, channels, counted, true);              \
  }                                                                                                    \
  static void output_##name(const sn__winograd_tile *tile) {                                           \
    output(form, tile);                                                                                \
  }                                                                                                    \
  static void plain_output_##name(const sn__winograd_tile *tile) {                                     \
    plain_output(form, tile);                                                                          \
  }
DEFINE_TRANSFORMS(2, SN__WINOGRAD_2)
DEFINE_TRANSFORMS(4, SN__WINOGRAD_4)
DEFINE_TRANSFORMS(strided, SN__WINOGRAD_STRIDED)

SN__DEFINE_KERNELS(sn__winograd_kernels) = {
    .forms = {[SN__WINOGRAD_2] = {filters_2, input_2, edge_input_2, output_2, plain_output_2},
              [SN__WINOGRAD_4] = {filters_4, input_4, edge_input_4, output_4, plain_output_4},
              [SN__WINOGRAD_STRIDED] = {filters_strided, input_strided, edge_input_strided, output_strided,
                                        plain_output_strided}},
    .least_window = least_window,
    .traits = traits,
};
