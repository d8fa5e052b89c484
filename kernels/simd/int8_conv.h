/* What an integer convolution needs around the products of igemm.h, and its depthwise kernel.
 *
 * Sums lie in a *tile*: scratch with a row for each pixel, SN__SUMS_STRIDE apart, and a column for each of up
 * to SN__SUMS_COLUMNS filters. Kernels touch its rows in whole vectors. */
#ifndef SN_KERNELS_SIMD_INT8_CONV_H
#define SN_KERNELS_SIMD_INT8_CONV_H

#include "kernels/simd/igemm.h"
#include "kernels/simd/isa.h"
#include "kernels/simd/quantiser.h"

/* A row has room for a whole vector that starts at its last column. */
enum { SN__SUMS_COLUMNS = 64, SN__SUMS_STRIDE = SN__SUMS_COLUMNS + 16 };

/* A convolution's operands that go by filter, from a tile's first on. Each pointer may be NULL. */
typedef struct sn__filters {
  int64_t count;
  const float *scales; /* the weights' own, which `scale` multiplies */
  float scale;
  const int32_t *integer_bias;
  const float *bias;
  float unit;           /* divides the scales and the f32 bias */
  const uint8_t *zeros; /* of the weights; without them each is `zero` */
  int32_t zero;
  sn_dtype dtype; /* of the weights */
} sn__filters;

/* The same, as the kernels read them. */
typedef struct sn__filter_terms {
  _Alignas(64) float scale[SN__SUMS_STRIDE];
  float shift[SN__SUMS_STRIDE];
  int32_t initial[SN__SUMS_STRIDE]; /* of the sums */
  int32_t zero[SN__SUMS_STRIDE];    /* of the weights, once they are signed */
  bool has_zeros;                   /* whether any of those is not 0 */
  bool is_moderate;                 /* whether they take every i32 to a number under 2^31 */
} sn__filter_terms;

/* From a tile to the result:
 *
 *   v = sum * scale + shift
 *   v = round(clamp(v, rounding)) * step         if `step` is not 0
 *   v += the residual's value                    if there is one
 *   y = clamp(v, bounds)                         as f32, or as the code that is so many steps from zero */
typedef struct sn__requantisation {
  int64_t rows, columns;
  const int32_t *sums;
  const sn__filter_terms *terms;
  sn__steps rounding;
  float step;
  const void *residual;
  int64_t residual_stride;
  sn__quantiser residual_quantiser;
  sn__steps bounds;
  void *y; /* it may be the tile itself, for f32 */
  int64_t y_stride;
  sn__quantiser y_quantiser; /* its scale is already in the terms */
} sn__requantisation;

/* Depthwise sums are made in f32, which holds those of this many products of two 9-bit numbers exactly. */
enum { SN__DEPTHWISE_MOST_TAPS = 256 };

/* `depthwise` computes pixels in groups of at most this many, and so may read and write that far past a
 * row's end. */
enum { SN__DEPTHWISE_GROUP = 8 };

/* A *line* is a piece of one row of an image, less the zero point, as [vector of channels][place][lane]. */
typedef struct sn__line {
  int64_t channels, places;
  int64_t begin, end; /* the places that are inside the image; the others hold zeros */
} sn__line;

/* What those places are made from: codes in an image, or a tile's rows that are yet to become codes. */
typedef struct sn__coded_pixels {
  const uint8_t *x;
  int64_t stride;
  int ahead; /* bytes from a pixel to one that a later line will read */
  sn__quantiser quantiser;
} sn__coded_pixels;

/* round(clamp(sum * scale + shift, bounds)) + offset, where NaN gives the low bound. */
typedef struct sn__summed_pixels {
  const int32_t *sums;
  const sn__filter_terms *terms;
  sn__steps bounds;
  float
      offset; /* a whole number: the zero point that they are written with, less the one they are read with */
} sn__summed_pixels;

/* One row of a depthwise convolution's sums. Line i meets the `width` taps from `first_tap + i * width` on.
 */
typedef struct sn__depthwise_row {
  int64_t pixels, channels;
  const float *const *lines;
  int64_t line_count, places;
  const float *taps; /* from `load_taps` */
  int64_t first_tap, width, stride, dilation;
  const sn__filter_terms *terms;
} sn__depthwise_row;

typedef struct sn__int8_conv_kernels {
  int lanes;

  void (*prepare)(sn__filter_terms *terms, const sn__filters *filters);
  void (*requantise)(const sn__requantisation *task);
  /* The codes of a tile of values. */
  void (*quantise)(uint8_t *y, int64_t y_stride, const float *tile, int64_t rows, int64_t columns,
                   sn__quantiser quantiser);

  /* initial[j] = bias[j] + factor * column_sums[j], in whole vectors. */
  void (*start_sums)(int32_t *initial, const int32_t *bias, const int32_t *column_sums, int32_t factor,
                     int64_t columns);

  /* For each row of an A that has one tap, the sum of `depth` codes less their unsigned zero point. */
  void (*sum_rows)(int32_t *row_sums, const sn__igemm_rows *a, const sn__igemm_kernels *form, int64_t rows,
                   int64_t depth, int32_t zero);

  /* tile[i][j] -= row_sums[i] * zeros[j], in whole vectors. */
  void (*subtract_zeros)(int32_t *tile, const int32_t *row_sums, const int32_t *zeros, int64_t rows,
                         int64_t columns);

  /* Writes a row of SN__SUMS_COLUMNS floats for each tap: the weights, less their zero points. */
  void (*load_taps)(float *taps, const uint8_t *w, int64_t w_stride, int64_t count,
                    const sn__filters *filters, const sn__filter_terms *terms);
  void (*load_line)(float *to, const sn__line *line, const sn__coded_pixels *from);
  void (*round_line)(float *to, const sn__line *line, const sn__summed_pixels *from);
  void (*depthwise)(int32_t *tile, const sn__depthwise_row *row);
} sn__int8_conv_kernels;

SN__DECLARE_KERNELS(sn__int8_conv_kernels);

#endif
