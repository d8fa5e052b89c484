/* The op that packs the 3x3 filters of one group for Winograd's algorithm. Its result is, in order:
 *
 *   - a packed matrix for each of the form's transformed filters;
 *   - the filters as they are, as one packed matrix whose rows are [tap][input channel];
 *   - one float, which is 1 if these filters must always take the direct sum, and otherwise 0;
 *   - a float for each input channel, which is 1 if every filter uses it, and otherwise 0. */
#ifndef SN_KERNELS_OPS_CONV_WINOGRAD_WEIGHTS_H
#define SN_KERNELS_OPS_CONV_WINOGRAD_WEIGHTS_H

#include "kernels/ops/conv/weights.h"
#include "kernels/simd/winograd.h"

typedef struct sn__winograd_pack {
  sn__weight_strides from;
  sn__gemm_layout layout; /* of one transformed filter */
  int64_t form;           /* an sn__winograd_form */
} sn__winograd_pack;
extern const sn__op_class sn__winograd_pack_class;

/* Where the later parts start, in floats. */
static inline int64_t sn__winograd_plain_at(const sn__winograd_pack *pack) {
  const int64_t size = sn__winograd_sizes_of((sn__winograd_form)pack->form).filter;
  return sn__size_mul(size * size, sn__gemm_packed_count(&pack->layout));
}

static inline int64_t sn__winograd_verdict_at(const sn__winograd_pack *pack) {
  return sn__size_add(sn__winograd_plain_at(pack),
                      sn__size_mul(SN__WINOGRAD_TAPS, sn__gemm_packed_count(&pack->layout)));
}

static inline int64_t sn__winograd_counted_at(const sn__winograd_pack *pack) {
  return sn__size_add(sn__winograd_verdict_at(pack), 1);
}

#endif
