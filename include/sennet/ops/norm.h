/* Softmax and the normalisations. They take f32, f16 and bf16, and compute in f32 or better.
 *
 * Every `scale` and `bias` may be NULL, for 1 and 0. Variances divide by n, and stay accurate however far the
 * mean is from zero.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_NORM_H
#define SENNET_OPS_NORM_H

#include <sennet/ops/elementwise.h>

SN_BEGIN_DECLS

/* exp(x) / sum(exp(x)) along one axis, and its logarithm. Large values do not overflow, and -inf masks a
 * value out. A NaN, a +inf, or nothing but -inf makes the whole slice NaN. */
SN_API sn_tensor *sn_softmax(sn_scope *scope, sn_tensor *x, int axis);
SN_API sn_tensor *sn_log_softmax(sn_scope *scope, sn_tensor *x, int axis);

/* 1 at the first maximum along the axis, and 0 elsewhere. A NaN counts as the maximum. */
SN_API sn_tensor *sn_hardmax(sn_scope *scope, sn_tensor *x, int axis);

/* An `epsilon` that really is zero. */
#define SN_NO_EPSILON (-1.0F)

typedef struct sn_layer_norm_options {
  size_t size;
  sn_tensor *input_residual; /* of the shape of `x`, and added to it first */
  float epsilon;             /* added to the variance; the default is 1e-5 */
  sn_activation activation;
} sn_layer_norm_options;

/* (x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` to the last. `scale` and
 * `bias` broadcast to `x`. */
SN_API sn_tensor *sn_layer_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int axis,
                                const sn_layer_norm_options *options);

/* x / sqrt(mean(x^2) + epsilon) * scale + bias, and otherwise as sn_layer_norm. */
SN_API sn_tensor *sn_rms_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias, int axis,
                              const sn_layer_norm_options *options);

/* For the four functions below, which compute (x - mean) / sqrt(variance + epsilon) * scale + bias. `x` has a
 * batch axis, a channel axis and any number of spatial axes. The other tensors have one value a channel. */
typedef struct sn_channel_norm_options {
  size_t size;
  sn_tensor *residual; /* of the shape of `x`, and added to the result before the activation */
  sn_layout layout;
  float epsilon; /* the default is 1e-5 */
  sn_activation activation;
} sn_channel_norm_options;

/* The statistics are those of each channel of each sample. */
SN_API sn_tensor *sn_instance_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                                   const sn_channel_norm_options *options);

/* The statistics are those of each of `groups` equal runs of channels, in each sample. */
SN_API sn_tensor *sn_group_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                                int64_t groups, const sn_channel_norm_options *options);

/* The statistics are given. */
SN_API sn_tensor *sn_batch_norm(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                                sn_tensor *mean, sn_tensor *variance, const sn_channel_norm_options *options);

/* The statistics are those of each channel over each run of `samples` samples, of which the last may be
 * shorter. 0 stands for the whole batch. */
SN_API sn_tensor *sn_batch_norm_computed(sn_scope *scope, sn_tensor *x, sn_tensor *scale, sn_tensor *bias,
                                         int64_t samples, const sn_channel_norm_options *options);

typedef struct sn_local_response_norm_options {
  size_t size;
  sn_layout layout;
  sn_activation activation;
} sn_local_response_norm_options;

/* x / (bias + alpha / window * sum(x^2))^beta. The sum for channel c runs from c - (window - 1) / 2 to
 * c + window / 2, as far as those channels exist. */
SN_API sn_tensor *sn_local_response_norm(sn_scope *scope, sn_tensor *x, int64_t window, float alpha,
                                         float beta, float bias,
                                         const sn_local_response_norm_options *options);

typedef struct sn_normalize_options {
  size_t size;
  float epsilon; /* added to the divisor; the default is to add nothing */
  sn_activation activation;
} sn_normalize_options;

/* Divides each slice along `axis` by its L1 or L2 norm, for `p` of 1 or 2. A slice of zeros stays zeros. */
SN_API sn_tensor *sn_lp_normalize(sn_scope *scope, sn_tensor *x, int p, int axis,
                                  const sn_normalize_options *options);

/* (x - mean) / standard deviation over `axes`, or over the whole tensor for SN_ALL_AXES. Where all values are
 * equal, the result is zeros. */
SN_API sn_tensor *sn_mean_variance_normalize(sn_scope *scope, sn_tensor *x, sn_axes axes,
                                             const sn_normalize_options *options);

SN_END_DECLS
#endif
