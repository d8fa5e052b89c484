/* The transforms of Winograd's algorithms for 3x3 kernels, on channels-last pixels.
 *
 * A square tile of the result comes from a patch of the input, through as many positions as the patch has
 * pixels. Transformed values are read and written in whole vectors, so their channels are padded to a
 * multiple of 16. Nothing past the channels of an image's pixel is touched. Distances are in floats. */
#ifndef SN_KERNELS_SIMD_WINOGRAD_H
#define SN_KERNELS_SIMD_WINOGRAD_H

#include "kernels/simd/isa.h"

#include <stdint.h>

enum { SN__WINOGRAD_TAPS = 9, SN__WINOGRAD_MAX_PATCH = 6, SN__WINOGRAD_MAX_POSITIONS = 36 };

typedef enum sn__winograd_form {
  SN__WINOGRAD_2, /* F(2x2, 3x3): 16 products in place of 36 */
  SN__WINOGRAD_4, /* F(4x4, 3x3): 36 in place of 144 */
  /* Stride 2, with 25 in place of 36. Along each axis, the outer taps see only even pixels and make an F(2,
   * 2), and the middle tap sees only odd ones. */
  SN__WINOGRAD_STRIDED,
  SN__WINOGRAD_FORMS
} sn__winograd_form;

/* Sizes along one axis. Position i takes transformed filter i, or the last one if there are fewer. */
typedef struct sn__winograd_sizes {
  int side, stride, patch, filter;
} sn__winograd_sizes;

static inline sn__winograd_sizes sn__winograd_sizes_of(sn__winograd_form form) {
  static const sn__winograd_sizes sizes[] = {{2, 1, 4, 4}, {4, 1, 6, 6}, {2, 2, 5, 4}};
  return sizes[form];
}

/* y = clamp(transform(products) + bias + residual) */
typedef struct sn__winograd_tile {
  const float *products;
  int64_t position_stride, channels;
  const float *bias, *residual; /* each may be NULL */
  float *y;
  int64_t pitch, residual_pitch; /* between pixels */
  int64_t width;                 /* the pixels in a row of the image */
  int rows, columns;             /* the part of the tile that is inside the image */
  float low, high;
} sn__winograd_tile;

/* The energy of some pixels is the sum of their squares. Each window of a tile holds a pixel of the patch's
 * centre, which is 2x2 for F(4x4, 3x3) and otherwise one pixel. So no window has less energy than `centre`.
 * Windows and the centre leave out each channel whose entry in `counted` is 0. */
typedef struct sn__winograd_energy {
  float patch, centre; /* of the whole, and the least of any central pixel */
} sn__winograd_energy;

typedef struct sn__winograd_transforms {
  /* Transforms `count` filters, a whole number of vectors. Tap t of filter i is taps[t * count + i]. */
  void (*filters)(float *to, int64_t position_stride, const float *taps, int64_t count);
  /* Transforms a patch that lies inside the image. */
  sn__winograd_energy (*input)(float *to, int64_t position_stride, const float *patch, int64_t row_stride,
                               int64_t pitch, int64_t channels, const float *counted);
  /* The same for a patch whose pixels are listed, row by row. */
  sn__winograd_energy (*edge_input)(float *to, int64_t position_stride, const float *const *pixels,
                                    int64_t channels, const float *counted);
  void (*output)(const sn__winograd_tile *tile);
  /* The same where the first positions already hold the sums for the tile's pixels, row by row. */
  void (*plain_output)(const sn__winograd_tile *tile);
} sn__winograd_transforms;

/* What some weights hold. A huge one, or a NaN, could overflow in the transforms. */
enum {
  SN__HAS_POSITIVE = 1 << 0,
  SN__HAS_NEGATIVE = 1 << 1,
  SN__HAS_FRACTION = 1 << 2,
  SN__HAS_HUGE = 1 << 3,
  /* The first of a run of bits, one for each tap or channel that has a weight other than 0. */
  SN__USES_TAP = 1 << 4,
  SN__USES_CHANNEL = SN__USES_TAP << SN__WINOGRAD_TAPS
};

typedef struct sn__winograd_kernels {
  sn__winograd_transforms forms[SN__WINOGRAD_FORMS];
  /* The least energy of the 3x3 windows that make the first rows and columns of a tile, from its listed
   * patch. */
  float (*least_window)(sn__winograd_sizes sizes, const float *const *pixels, int64_t channels,
                        const float *counted, int rows, int columns);
  /* What each filter holds, from weights in the order [tap][channel][filter]. `filters` is a whole number of
   * vectors. */
  void (*traits)(int32_t *to, const float *weights, int64_t channels, int64_t filters);
} sn__winograd_kernels;

SN__DECLARE_KERNELS(sn__winograd_kernels);

#endif
