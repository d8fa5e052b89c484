/* Copies the input of a band to scratch, with its padding, in the form that the integer microkernel reads. */
#ifndef SN_KERNELS_OPS_INT8_STAGING_H
#define SN_KERNELS_OPS_INT8_STAGING_H

#include "kernels/ops/conv/band.h"
#include "kernels/ops/int8/algorithm.h"

typedef struct sn__int8_staging {
  const sn__geometry *geometry;
  const sn__bands *bands;
  const sn__igemm_kernels *form;
  const uint8_t *x;
  int64_t pixel_stride;
  bool is_signed;
  uint8_t padding[512]; /* each is the zero point */
} sn__int8_staging;

void sn__int8_staging_begin(sn__int8_staging *staging, const sn__int8_epilogue *epilogue,
                            const sn__geometry *geometry, const sn__bands *bands,
                            const sn__igemm_kernels *form);

void sn__int8_stage(const sn__int8_staging *staging, const sn__band *band, void *staged);

/* Some windows of a staged band, in its places. */
typedef struct sn__int8_windows {
  int64_t rows, columns;
  int64_t row_step, column_step;
  int64_t taps[SN_MAX_WINDOW_RANK], tap_steps[SN_MAX_WINDOW_RANK];
} sn__int8_windows;

/* The sum under each window, from the sum at each place. The weights' zero points call for those. */
void sn__int8_sum_windows(int32_t *sums, const int32_t *place_sums, const sn__int8_windows *windows);

#endif
