/* A line goes a block at a time through three loops: one finds each point's four pixels, one fetches those,
 * and one blends them. Only the fetching is scalar. */
#include "kernels/simd/frame.h"
#include "kernels/simd/vector.h"

enum { BLOCK = 64, CORNERS = 4 };

typedef struct block {
  vi columns[2][BLOCK / LANES], rows[2][BLOCK / LANES];
  vf across[BLOCK / LANES], down[BLOCK / LANES]; /* the weights of the second column and row */
  vi inside[BLOCK / LANES];
  vi pixels[CORNERS][BLOCK / LANES]; /* with a component in each of the three low bytes */
} block;

/* Finds the two pixels around each place on one axis, and returns which places are inside the picture. */
INLINE vi locate(vf place, int32_t size, bool repeats_edge, vi *before, vi *after, vf *weight) {
  const vf last = vf_splat((float)(size - 1));
  const vf clamped = vf_min(vf_max(place, vf_zero()), last); /* in this order, a NaN becomes 0 */
  *before = __builtin_convertvector(clamped, vi);
  *weight = clamped - __builtin_convertvector(*before, vf);
  *after = *before - (*before < size - 1);
  return repeats_edge ? vf_abs(place) < __builtin_inff() : (place >= -0.5F) & (place <= last + 0.5F);
}

INLINE int32_t fetch(sn__frame_packing packing, const sn__frame *f, const uint8_t *bytes, int64_t x,
                     int64_t y) {
  const uint8_t *row = bytes + y * f->pitch;
  if (packing == SN__FRAME_NV12) {
    const uint8_t *pair = bytes + f->chroma_offset + (y >> 1) * f->pitch + (x & ~1);
    return row[x] | (pair[0] | pair[1] << 8) << 8;
  }
  if (packing == SN__FRAME_YUYV) {
    const uint8_t *both = row + 2 * (x & ~1);
    return row[2 * x] | both[1] << 8 | both[3] << 16;
  }
  const uint8_t *pixel = row + x * (packing == SN__FRAME_FOUR_BYTES ? 4 : 3);
  return (pixel[0] | pixel[1] << 8) | pixel[2] << 16;
}

INLINE vf between(vf a, vf b, vf weight) {
  return vf_fma(b - a, weight, a);
}

INLINE void blend(const sn__frame *f, const block *b, int v, vf channels[3]) {
  vf components[3];
  UNROLL for (int c = 0; c < 3; c++) {
    vf corners[CORNERS];
    UNROLL for (int i = 0; i < CORNERS; i++) {
      corners[i] = __builtin_convertvector(b->pixels[i][v] >> 8 * c & 255, vf);
    }
    components[c] = between(between(corners[0], corners[1], b->across[v]),
                            between(corners[2], corners[3], b->across[v]), b->down[v]);
  }
  UNROLL for (int c = 0; c < 3; c++) {
    vf value = vf_splat(f->mix[c][3]);
    UNROLL for (int i = 0; i < 3; i++) value = vf_fma(vf_splat(f->mix[c][i]), components[i], value);
    value = vf_select(b->inside[v], vf_clamp(value, vf_zero(), vf_splat(255)), vf_splat(f->outside_value));
    channels[c] = vf_fma(value, vf_splat(f->gain[c]), vf_splat(f->bias[c]));
  }
}

INLINE void store(const sn__frame *f, float *to, const vf channels[3], int count) {
  UNROLL for (int c = 0; c < 3; c++) {
    float *channel = to + c * f->channel_stride;
    if (f->pixel_stride == 1 && count >= LANES)
      vf_store(channel, channels[c]);
    else
      for (int i = 0; i < count && i < LANES; i++) channel[i * f->pixel_stride] = channels[c][i];
  }
}

INLINE void sample(sn__frame_packing packing, const sn__frame *f, const uint8_t *bytes,
                   const sn__frame_line *line) {
  block b;
  for (int32_t start = 0; start < line->count; start += BLOCK) {
    const int count = line->count - start < BLOCK ? line->count - start : BLOCK;
    const int vectors = (count + LANES - 1) / LANES;
    for (int v = 0; v < vectors; v++) {
      const vf i = __builtin_convertvector(vi_lanes() + (start + v * LANES), vf);
      const vf x = vf_fma(i, vf_splat(line->dx), vf_splat(line->x));
      const vf y = vf_fma(i, vf_splat(line->dy), vf_splat(line->y));
      b.inside[v] = locate(x, f->width, f->repeats_edge, &b.columns[0][v], &b.columns[1][v], &b.across[v]) &
                    locate(y, f->height, f->repeats_edge, &b.rows[0][v], &b.rows[1][v], &b.down[v]);
    }
    for (int v = 0; v < vectors; v++)
      for (int lane = 0; lane < LANES; lane++) UNROLL for (int i = 0; i < CORNERS; i++) {
          b.pixels[i][v][lane] = fetch(packing, f, bytes, b.columns[i % 2][v][lane], b.rows[i / 2][v][lane]);
        }
    for (int v = 0; v < vectors; v++) {
      vf channels[3];
      blend(f, &b, v, channels);
      store(f, line->to + (start + v * LANES) * f->pixel_stride, channels, count - v * LANES);
    }
  }
}

#define DEFINE_SAMPLER(name, packing)                                                          \
  static void name(const sn__frame *frame, const uint8_t *bytes, const sn__frame_line *line) { \
    sample(packing, frame, bytes, line);                                                       \
  }
DEFINE_SAMPLER(sample_three_bytes, SN__FRAME_THREE_BYTES)
DEFINE_SAMPLER(sample_four_bytes, SN__FRAME_FOUR_BYTES)
DEFINE_SAMPLER(sample_nv12, SN__FRAME_NV12)
DEFINE_SAMPLER(sample_yuyv, SN__FRAME_YUYV)

SN__DEFINE_KERNELS(sn__frame_kernels) = {{
    [SN__FRAME_THREE_BYTES] = sample_three_bytes,
    [SN__FRAME_FOUR_BYTES] = sample_four_bytes,
    [SN__FRAME_NV12] = sample_nv12,
    [SN__FRAME_YUYV] = sample_yuyv,
}};
