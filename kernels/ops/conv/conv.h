/* The convolution classes and their parameters, for the importer and the rewrite passes. */
#ifndef SN_KERNELS_OPS_CONV_CONV_H
#define SN_KERNELS_OPS_CONV_CONV_H

#include "kernels/ops/pool/window.h"

#include <sennet/ops/conv.h>

/* The inputs, of which all but the first two may be NULL, but are always there:
 *
 *   result = activation or PRelu (convolve(x, w) + bias + residual) * after[0] + after[1]
 *
 * The bias and the slope are vectors with one element for each output channel, and `after` is two such rows.
 * The residual has the result's layout and shape, but may have fewer channels, and the rest count as zeros.
 */
enum {
  SN__CONV_X,
  SN__CONV_W,
  SN__CONV_BIAS,
  SN__CONV_RESIDUAL,
  SN__CONV_SLOPE,
  SN__CONV_AFTER,
  SN__CONV_INPUTS
};

/* sn__conv_class may have two more inputs, for a prologue: x becomes input_activation(x * scale + shift). The
 * scale has a factor for each channel, or for each image and channel. The shift has a term for each channel,
 * or is NULL. This needs SN_NHWC input, one group, and a 1x1 kernel with no strides or pads. */
enum { SN__CONV_SCALE = SN__CONV_INPUTS, SN__CONV_SHIFT };

/* Both take these parameters. Their SN_NHWC images take pitches. The importer gives them SN_NCHW, SN_OIHW
 * and no epilogue but the bias. */
extern const sn__op_class sn__conv_class, sn__conv_transpose_class;

typedef struct sn__conv_params {
  sn_window window;
  int64_t groups; /* at least 1 */
  sn_layout input_layout, output_layout;
  sn_weight_layout weight_layout;
  sn__window_fill fill;           /* of the window's pads; always zeros when transposed */
  sn_activation activation;       /* the identity if there is a slope */
  sn_activation input_activation; /* see below */
  bool no_winograd;
  int64_t output_padding[SN_MAX_WINDOW_RANK], output_size[SN_MAX_WINDOW_RANK]; /* when transposed */
} sn__conv_params;

/* The input activation of a prologue is a clamp. Without a prologue, a convolution along one axis, of one
 * group and not transposed, may have one that passes this test. It is then the greater of x and alpha * x. */
static inline bool sn__is_gentle_leak(sn_activation activation) {
  return activation.op == SN_UNARY_LEAKY_RELU && activation.alpha > 0 && activation.alpha <= 1;
}

#endif
