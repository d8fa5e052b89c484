/* The classes of the selection ops, and their parameters. */
#ifndef SN_KERNELS_OPS_SELECT_SELECT_H
#define SN_KERNELS_OPS_SELECT_SELECT_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/select.h>

typedef struct sn__top_k_params {
  int64_t k;
  int axis;
  bool smallest;
} sn__top_k_params;

/* Input: x. Results: the values, and optionally the indices. */
extern const sn__op_class sn__top_k_class;

/* The next two expand into ops that choose and count, and one that takes that count as a value input and
 * writes the result. */

/* Input: x. It has no parameters. */
extern const sn__op_class sn__non_zero_class;

typedef struct sn__suppression_params {
  int64_t max_per_class; /* 0 or less keeps nothing */
  float iou_threshold;
  float score_threshold;
  sn_box_format box_format;
} sn__suppression_params;

/* Inputs: boxes, scores. */
extern const sn__op_class sn__non_max_suppression_class;

#endif
