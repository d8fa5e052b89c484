/* Deformable convolution, in which each tap of each window reads the image at a place of its own. */
#ifndef SN_KERNELS_OPS_CONV_DEFORMABLE_H
#define SN_KERNELS_OPS_CONV_DEFORMABLE_H

#include "kernels/ops/pool/window.h"

/* x and the result have their channels last, and the others are as in ONNX. The last two may be NULL. */
enum {
  SN__DEFORMABLE_X,
  SN__DEFORMABLE_W,
  SN__DEFORMABLE_OFFSETS,
  SN__DEFORMABLE_BIAS,
  SN__DEFORMABLE_MASK,
  SN__DEFORMABLE_INPUTS
};

typedef struct sn__deformable_params {
  sn_window window;
  int64_t groups, offset_groups;
} sn__deformable_params;

extern const sn__op_class sn__deformable_class;

#endif
