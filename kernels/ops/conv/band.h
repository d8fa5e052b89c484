/* Bands: the pieces in which a convolution's result is computed, and the input that each of them needs.
 *
 * A band is some whole rows of one plane of the result, or a part of one row, so its pixels are consecutive.
 * Where x cannot be read in place, a band's input is *staged*: copied to scratch with its padding, channels
 * last. That one step serves every pad mode and layout, and leaves the kernels with no edges. */
#ifndef SN_KERNELS_OPS_CONV_BAND_H
#define SN_KERNELS_OPS_CONV_BAND_H

#include "kernels/ops/conv/algorithm.h"

/* Along one axis of a band's input, tap k of output i is at place i * output_step + k * tap_step. */
typedef struct sn__band_axis {
  int64_t parts, outputs; /* how many bands lie along the axis, and the size of the largest */
  /* Staged places usually follow the image. Where strides or dilations leave most of those unused, each tap
   * gets a run of its own. */
  bool by_tap;
  int64_t output_step, tap_step;
  int64_t stride; /* floats between places */
} sn__band_axis;

typedef struct sn__bands {
  int64_t count; /* in the whole batch */
  sn__band_axis axes[SN_MAX_WINDOW_RANK];
  int64_t staged_count; /* floats, or 0 if x is read in place */
} sn__bands;

typedef struct sn__band {
  int64_t image;
  int64_t begin[SN_MAX_WINDOW_RANK], size[SN_MAX_WINDOW_RANK];
  int64_t pixel, pixels; /* the first, counted through the batch, and their number */
} sn__band;

/* Cuts the result into bands of at most `pixels`, whose input is read in place. Where there are several, a
 * plane gets a multiple of `threads` if it can. */
sn__bands sn__bands_cut(const sn__conv *conv, int64_t pixels, int threads);

/* Makes the bands' input staged, with `channels` floats to a pixel. */
void sn__bands_stage(sn__bands *bands, const sn__geometry *geometry, int64_t channels);

/* Where a band's pixels are in its input, with `halo` more at the end of each row; and where their taps are,
 * of which `across` along a row are listed. Each returns false after it has rejected the op. */
bool sn__bands_list_rows(sn__op *op, const sn__bands *bands, int64_t halo, sn__gemm_rows *rows);
bool sn__bands_list_taps(sn__op *op, const sn__bands *bands, const sn__geometry *geometry, int64_t across,
                         sn__gemm_rows *rows);

sn__band sn__band_at(const sn__bands *bands, const sn__geometry *geometry, int64_t index);

/* Stages `channels` of x for a band, with each of them `repeat` times in a row. */
void sn__band_stage(const sn__conv *conv, const sn__bands *bands, const sn__band *band, const float *x,
                    sn__span channels, int64_t repeat, float *staged);

#endif
