/* Samples a camera's frame along a line, and turns its bytes into normalised colours. */
#ifndef SN_KERNELS_SIMD_FRAME_H
#define SN_KERNELS_SIMD_FRAME_H

#include "kernels/simd/isa.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum sn__frame_packing {
  SN__FRAME_THREE_BYTES,
  SN__FRAME_FOUR_BYTES,
  SN__FRAME_NV12,
  SN__FRAME_YUYV,
  SN__FRAME_PACKINGS
} sn__frame_packing;

/* A frame of under 2^31 bytes. A pixel's three components are its first bytes, or its Y, U and V. Channel c
 * of the result is clamp(mix[c] . (components, 1), 0, 255) * gain[c] + bias[c]. */
typedef struct sn__frame {
  int32_t width, height;
  int32_t pitch, chroma_offset; /* in bytes */
  float mix[3][4], gain[3], bias[3];
  bool repeats_edge;
  float outside_value;                  /* in place of the clamped value */
  int64_t channel_stride, pixel_stride; /* of the result */
} sn__frame;

/* Point i is (x + i * dx, y + i * dy), where a pixel's centre lies at whole numbers. It may be anywhere, or
 * NaN. Result i goes to pixel i of `to`. */
typedef struct sn__frame_line {
  float x, y, dx, dy;
  int32_t count;
  float *to;
} sn__frame_line;

typedef struct sn__frame_kernels {
  void (*sample[SN__FRAME_PACKINGS])(const sn__frame *frame, const uint8_t *bytes,
                                     const sn__frame_line *line);
} sn__frame_kernels;

SN__DECLARE_KERNELS(sn__frame_kernels);

#endif
