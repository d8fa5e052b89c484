/* Gradients: with sn_matmul and sn_softmax, enough to train a small network from host code.
 *
 * `dy` is the gradient of a loss with respect to an op's result, and has that result's shape and layout. The
 * other arguments are those that the op was given. Each function returns the gradient with respect to one
 * operand, in that operand's type, shape and layout. All take f32, f16 and bf16, and compute in f32.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_BACKWARD_H
#define SENNET_OPS_BACKWARD_H

#include <sennet/ops/conv.h>

SN_BEGIN_DECLS

/* The gradients of sn_conv for `x`, for `w` and for the bias. Here `dy` belongs to the result before any
 * activation, so options with an activation or a slope are refused: apply sn_activation_backward first. So
 * are pads of anything but zeros. The first function uses only the shape of `x`, and the second only that of
 * `w`. */
SN_API sn_tensor *sn_conv_backward_data(sn_scope *scope, sn_tensor *dy, sn_tensor *x, sn_tensor *w,
                                        const sn_window *window, const sn_conv_options *options);
SN_API sn_tensor *sn_conv_backward_filter(sn_scope *scope, sn_tensor *dy, sn_tensor *x, sn_tensor *w,
                                          const sn_window *window, const sn_conv_options *options);
SN_API sn_tensor *sn_conv_backward_bias(sn_scope *scope, sn_tensor *dy, const sn_conv_options *options);

/* The gradient of sn_max_pool. Each element of `dy` goes to the first largest element under its window. */
SN_API sn_tensor *sn_max_pool_backward(sn_scope *scope, sn_tensor *dy, sn_tensor *x, const sn_window *window,
                                       const sn_pool_options *options);

/* The gradient of relu, leaky relu with alpha >= 0, sigmoid or tanh. It takes the activation's result `y`,
 * not its operand, so it also serves one that was fused into a layer. At 0 a relu has the slope of its left
 * side. */
SN_API sn_tensor *sn_activation_backward(sn_scope *scope, sn_tensor *dy, sn_tensor *y,
                                         sn_activation activation);

SN_END_DECLS
#endif
