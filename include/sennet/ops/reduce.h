/* Reductions over any set of axes, running totals along one, and the determinant.
 *
 * Each family has one entry point that takes an op code, and the named functions are shorthands for those.
 * `axes` may be in any order, but may not name an axis twice. The reduced axes leave the shape, or stay with
 * size 1 under `keep_dims`.
 *
 * Halves are accumulated in f32 or better. Integers are accumulated in 64 bits and wrap to their type.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_REDUCE_H
#define SENNET_OPS_REDUCE_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

/* Each takes any number, and gives the input's type, unless its comment says otherwise. Where that is an
 * integer, a mean, root or logarithm is truncated. A NaN among the values gives NaN. Over no values, a sum is
 * 0, a product 1, a mean NaN (0 for integers), a maximum the type's lowest value and a minimum its highest.
 */
typedef enum sn_reduce_op {
  SN_REDUCE_SUM = 0,
  SN_REDUCE_MEAN = 1,
  SN_REDUCE_PROD = 2,
  SN_REDUCE_MIN = 3, /* bool too */
  SN_REDUCE_MAX = 4, /* bool too */
  SN_REDUCE_L1 = 5,
  SN_REDUCE_L2 = 6,
  SN_REDUCE_SUM_SQUARE = 7,
  SN_REDUCE_LOG_SUM = 8,
  SN_REDUCE_LOG_SUM_EXP = 9,
  SN_REDUCE_ABS_MIN = 10,
  SN_REDUCE_ABS_MAX = 11, /* the max norm; 0 over no values */
  /* These take any type, and NaN is not zero. */
  SN_REDUCE_ANY = 12,           /* gives bool */
  SN_REDUCE_ALL = 13,           /* gives bool */
  SN_REDUCE_COUNT_ZERO = 14,    /* gives i64 */
  SN_REDUCE_COUNT_NON_ZERO = 15 /* gives i64 */
} sn_reduce_op;

typedef struct sn_reduce_options {
  size_t size;
  bool keep_dims;
} sn_reduce_options;

SN_API sn_tensor *sn_reduce(sn_scope *scope, sn_reduce_op op, sn_tensor *x, sn_axes axes,
                            const sn_reduce_options *options);

SN_API sn_tensor *sn_reduce_sum(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims);
SN_API sn_tensor *sn_reduce_mean(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims);
SN_API sn_tensor *sn_reduce_prod(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims);
SN_API sn_tensor *sn_reduce_min(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims);
SN_API sn_tensor *sn_reduce_max(sn_scope *scope, sn_tensor *x, sn_axes axes, bool keep_dims);

typedef enum sn_index_reduce_op {
  SN_INDEX_MAX = 0,
  SN_INDEX_MIN = 1,
  SN_INDEX_ABS_MAX = 2,
  SN_INDEX_ABS_MIN = 3
} sn_index_reduce_op;

typedef struct sn_index_reduce_options {
  size_t size;
  bool keep_dims;
  bool last; /* of equal values, picks the last and not the first */
} sn_index_reduce_options;

/* The place of the extreme value, as i64, for any type. Over several axes, places count through those axes in
 * row-major order. A NaN is more extreme than any number. The reduced axes must not be empty. */
SN_API sn_tensor *sn_index_reduce(sn_scope *scope, sn_index_reduce_op op, sn_tensor *x, sn_axes axes,
                                  const sn_index_reduce_options *options);

SN_API sn_tensor *sn_argmax(sn_scope *scope, sn_tensor *x, int axis, bool keep_dims);
SN_API sn_tensor *sn_argmin(sn_scope *scope, sn_tensor *x, int axis, bool keep_dims);

/* Each takes two floats of one type and gives that type, unless its comment says otherwise. */
typedef enum sn_pair_reduce_op {
  SN_PAIR_DOT = 0,               /* sum(a * b); integers too */
  SN_PAIR_EUCLIDEAN = 1,         /* sqrt(sum((a - b)^2)) */
  SN_PAIR_MANHATTAN = 2,         /* sum(|a - b|); integers too */
  SN_PAIR_COSINE_SIMILARITY = 3, /* dot / (|a| * |b|), which is NaN if either is all zeros */
  SN_PAIR_COSINE_DISTANCE = 4,   /* 1 - similarity */
  SN_PAIR_HAMMING = 5,           /* the share of places where a != b; integers and bool too, which give f32 */
  SN_PAIR_JACCARD = 6            /* 1 - sum(min(a, b)) / sum(max(a, b)); types as for Hamming */
} sn_pair_reduce_op;

/* Reduces `a` and `b` together. They broadcast, and `axes` are those of the broadcast shape. */
SN_API sn_tensor *sn_pair_reduce(sn_scope *scope, sn_pair_reduce_op op, sn_tensor *a, sn_tensor *b,
                                 sn_axes axes, const sn_reduce_options *options);

/* Reduces every slice of `a` along `axes` with every such slice of `b`. The sizes of those axes must agree.
 * The result has the other axes of `a` and then those of `b`: MxK and NxK along axis -1 give MxN. */
SN_API sn_tensor *sn_all_pairs_reduce(sn_scope *scope, sn_pair_reduce_op op, sn_tensor *a, sn_tensor *b,
                                      sn_axes axes);

typedef enum sn_statistic_op {
  SN_STATISTIC_VARIANCE = 0,
  SN_STATISTIC_STANDARD_DEVIATION = 1
} sn_statistic_op;

typedef struct sn_statistic_options {
  size_t size;
  bool keep_dims;
  bool corrected; /* divides by n - 1 and not by n */
} sn_statistic_options;

/* A summary statistic of floats. It stays accurate however far the mean is from zero. */
SN_API sn_tensor *sn_statistic(sn_scope *scope, sn_statistic_op op, sn_tensor *x, sn_axes axes,
                               const sn_statistic_options *options);

typedef struct sn_cumsum_options {
  size_t size;
  bool exclusive; /* each sum leaves out the element in its own place */
  bool reverse;   /* sums from the end of the axis */
} sn_cumsum_options;

/* Running sums of any number along one axis. */
SN_API sn_tensor *sn_cumsum(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options);

/* The same for products, and for log(sum(exp(x))) of floats, which does not overflow. */
SN_API sn_tensor *sn_cumprod(sn_scope *scope, sn_tensor *x, int axis, const sn_cumsum_options *options);
SN_API sn_tensor *sn_log_cumsum_exp(sn_scope *scope, sn_tensor *x, int axis,
                                    const sn_cumsum_options *options);

/* The determinant of each square matrix of floats in the last two axes, which leave the shape. */
SN_API sn_tensor *sn_determinant(sn_scope *scope, sn_tensor *x);

SN_END_DECLS
#endif
