/* The classes and parameters of softmax and the normalisations. Every `epsilon` here is the value itself,
 * with no default, and a zeroed activation is none. */
#ifndef SN_KERNELS_OPS_NORM_NORM_H
#define SN_KERNELS_OPS_NORM_NORM_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/norm.h>

typedef struct sn__softmax_params {
  int axis;     /* may count from the end */
  bool flatten; /* takes the axes from `axis` to the last as one */
  bool logarithm;
} sn__softmax_params;

/* The input is x. Hardmax ignores `logarithm`. */
extern const sn__op_class sn__softmax_class, sn__hardmax_class;

/* The inputs of the next two classes. All but x may be left out, but each must have its place. */
enum { SN__NORM_X, SN__NORM_SCALE, SN__NORM_BIAS, SN__NORM_RESIDUAL, SN__NORM_INPUTS };
extern const char *const sn__norm_input_names[];

typedef struct sn__layer_norm_params {
  int axis; /* the first normalised axis; may count from the end */
  bool rms;
  float epsilon;
  sn_activation activation;
} sn__layer_norm_params;

/* activation(normalise(x + residual) * scale + bias). The residual has the shape of x. With three results and
 * not one, the others are the mean and the inverse standard deviation, as f32. */
extern const sn__op_class sn__layer_norm_class;

typedef struct sn__channel_norm_params {
  int64_t groups;  /* of channels that share statistics; 0 gives each channel its own */
  int64_t samples; /* in a run that shares statistics: 1 for instance and group norm, 0 for the whole batch */
  sn_layout layout;
  float epsilon;
  sn_activation activation;
} sn__channel_norm_params;

/* Instance, group and computed batch norm: activation(normalise(x) * scale + bias + residual). The residual
 * has the shape of x. `permute` changes between the two layouts. */
extern const sn__op_class sn__channel_norm_class;

/* The same with given statistics, which are two more inputs: the mean and the variance. `groups` and
 * `samples` are 0. */
extern const sn__op_class sn__batch_norm_class;

typedef struct sn__local_response_params {
  int64_t window;
  float alpha, beta, bias;
  int axis; /* of the channels; may count from the end */
  sn_activation activation;
} sn__local_response_params;

/* The input is x. */
extern const sn__op_class sn__local_response_class;

typedef struct sn__normalize_params {
  int p; /* of sn__lp_normalize_class alone */
  sn_axes axes;
  float epsilon;
  sn_activation activation;
} sn__normalize_params;

/* The input is x. Both expand into reductions and elementwise ops. */
extern const sn__op_class sn__lp_normalize_class, sn__mean_variance_class;

/* The value that an option's `epsilon` stands for. */
static inline float sn__epsilon_or(float epsilon, float fallback) {
  if (epsilon == 0) return fallback;
  return epsilon == SN_NO_EPSILON ? 0 : epsilon;
}

/* Checks what the normalisations share: the types of all inputs, named as above, the shape of a residual,
 * `epsilon` and the activation. */
bool sn__check_norm(sn__op *op, float epsilon, sn_activation activation);

/* Only the last two of those. */
bool sn__check_norm_settings(sn__op *op, float epsilon, sn_activation activation);

/* Refuses, in the scope, a value that is no layout. */
bool sn__check_layout(sn_scope *scope, const char *op_name, sn_layout layout);

#endif
