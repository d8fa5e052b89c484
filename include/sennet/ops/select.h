/* Ops that choose among elements: top-k, non-zero and non-max suppression.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_SELECT_H
#define SENNET_OPS_SELECT_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_top_k_options {
  size_t size;
  bool smallest; /* the smallest values, in rising order */
} sn_top_k_options;

/* The `k` largest values along an axis, in falling order, for any number type. Unless `indices` is NULL, it
 * receives their places along that axis, as i64. Equal values keep their order, -0 equals 0, and NaN counts
 * as larger than every number. */
SN_API sn_tensor *sn_top_k(sn_scope *scope, sn_tensor *x, int64_t k, int axis, sn_tensor **indices,
                           const sn_top_k_options *options);

/* The coordinates of the elements that are not zero, in row-major order, as i64 [rank, count]. Takes any
 * type. The result's shape is pending until they have been counted. */
SN_API sn_tensor *sn_non_zero(sn_scope *scope, sn_tensor *x);

typedef enum sn_box_format {
  SN_BOX_CORNERS = 0, /* two opposite corners, as y1, x1, y2, x2 or as x1, y1, x2, y2 */
  SN_BOX_CENTER = 1   /* the centre's x and y, then the width and the height */
} sn_box_format;

typedef struct sn_non_max_suppression_options {
  size_t size;
  int64_t max_per_class; /* in each image; no limit by default */
  sn_box_format box_format;
} sn_non_max_suppression_options;

/* For each image and class, goes through the boxes that score above `score_threshold`, best first, and keeps
 * each whose intersection over union with every box kept so far is at most `iou_threshold`. A score threshold
 * of -INFINITY admits every score but NaN.
 *
 * `boxes` is [images, boxes, 4] and `scores` is [images, classes, boxes], in f32 or halves. The result is i64
 * [kept, 3]: rows of image, class and box, by image, then class, then falling score. Its shape is pending
 * until the boxes have been chosen, and it is empty if none is. */
SN_API sn_tensor *sn_non_max_suppression(sn_scope *scope, sn_tensor *boxes, sn_tensor *scores,
                                         float iou_threshold, float score_threshold,
                                         const sn_non_max_suppression_options *options);

SN_END_DECLS
#endif
