/* The pooling ops, as a model's passes see them. Either layout may be rewritten before an op is planned. */
#ifndef SN_KERNELS_OPS_POOL_POOL_H
#define SN_KERNELS_OPS_POOL_POOL_H

#include "kernels/ops/pool/window.h"

typedef enum sn__pool_kind { SN__POOL_MAX, SN__POOL_AVERAGE, SN__POOL_LP } sn__pool_kind;

/* For both classes. The global one reads only the first three fields. */
typedef struct sn__pool_params {
  sn__pool_kind kind;
  sn_layout input_layout, output_layout; /* the second holds for every result */
  bool ceil_mode, count_padding, column_major_indices;
  double p;
  sn_window window;
} sn__pool_params;

/* x -> y, and for a max pool optionally its indices. */
extern const sn__op_class sn__pool_class;

/* x -> the maximum; or the mean, and optionally the variance. */
extern const sn__op_class sn__global_pool_class;

/* x, rois -> the maximum in each of height x width bins of each region. x and the result are SN_NHWC. A row
 * of rois is an image's index, then x1, y1, x2 and y2, which times `scale` are pixels. */
typedef struct sn__roi_pool_params {
  int64_t height, width;
  float scale;
} sn__roi_pool_params;
extern const sn__op_class sn__roi_pool_class;

/* Fills in what a caller's window and options say, or rejects the call under `name`. */
bool sn__pool_read_options(sn_scope *scope, const char *name, const sn_window *window,
                           const sn_pool_options *options, sn__pool_params *params);

/* The `permute` of both classes: from channels first to channels last. */
bool sn__pool_permute(const sn__op *op, void *params, const sn_axes *perm);

#endif
