/* The parts of the `int8` pass, which keeps values as 8-bit codes from one op to the next.
 *
 * A dequantiser sinks through the ops that only move data, or joins the convolution that reads it. A
 * quantiser then takes in whatever lies between it and the dequantisers before it. What is left runs in f32.
 *
 * Convolutions and pools are made channels-last between provisional transposes, which `layout` cancels. No
 * rewrite depends on a size. Each function that returns a tensor gives a replacement, or NULL. */
#ifndef SN_MODEL_PASSES_INT8_REWRITES_H
#define SN_MODEL_PASSES_INT8_REWRITES_H

#include "kernels/ops/int8/int8.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/quantised/quantise.h"
#include "model/passes/match.h"

/* quantisers.c */

/* Whether a scale and a zero point, which may be NULL, are single constants, and the scale an ordinary
 * positive f32. If so it fills in all but the type. */
bool sn__read_quantiser(sn_tensor *scale, sn_tensor *zero, sn__quantiser *quantiser);

/* Whether the node, which may be NULL, goes between f32 and 8-bit codes with such a scale and zero point. */
bool sn__match_quantiser(const sn__node *node, sn__quantiser *quantiser);

/* If such a node dequantises to `x`, its codes. */
sn_tensor *sn__codes_of(const sn__graph *graph, const sn_tensor *x, sn__quantiser *quantiser);

/* Dequantises other codes as the node does. For constants the result is a constant. */
sn_tensor *sn__dequantise_like(sn__graph *graph, const sn__node *node, sn_tensor *codes);

/* `x`, or its values as a constant if it is dequantised from constants. */
sn_tensor *sn__with_codes_folded(sn__graph *graph, sn_tensor *x);

/* movement.c */

sn_tensor *sn__channels_last(sn__graph *graph, sn_tensor *x);

/* The reverse, by a provisional transpose. It passes NULL on. */
sn_tensor *sn__channels_first(sn__graph *graph, sn_tensor *x);

/* A pool or global pool of codes in place of the node's. An average needs the two quantisers. */
sn_tensor *sn__pool_codes(sn__graph *graph, const sn__node *pool, sn_tensor *codes, sn__quantiser x,
                          sn__quantiser result);

/* If the node only moves or selects dequantised values, has it do so to their codes. */
void sn__sink_dequantiser(sn__graph *graph, const sn__node *node);

/* conv.c */

/* An integer convolution that is being changed. */
typedef struct sn__int8_draft {
  sn__int8_conv_params params;
  sn_tensor *in[SN__INT8_INPUTS];
  bool is_wrapped; /* its result is transposed back to SN_NCHW */
} sn__int8_draft;

/* Whether an integer convolution makes `x`, and nothing but `x`. */
bool sn__draft_conv(const sn__graph *graph, const sn_tensor *x, sn__int8_draft *draft);
sn_tensor *sn__submit_draft(sn__graph *graph, const sn__int8_draft *draft);

/* For a convolution of dequantised operands, and for one that was imported with codes for its result. */
sn_tensor *sn__conv_on_codes(sn__graph *graph, const sn__node *conv);
sn_tensor *sn__conv_channels_last(sn__graph *graph, const sn__node *conv);

/* Moves a cast, an activation, a product or a sum into the integer convolution before it. */
sn_tensor *sn__join_conv(sn__graph *graph, const sn__node *node);

/* For the `separable` pass: joins a planned depthwise convolution to the 1x1 one before it. */
sn_tensor *sn__join_expansion(sn__graph *graph, const sn__node *depthwise);

/* tables.c. If `x` is an elementwise function of one tensor of codes, quantises it as the node does, by
 * table.
 */
sn_tensor *sn__quantise_by_table(sn__graph *graph, const sn__node *quantise, sn_tensor *x);

#endif
