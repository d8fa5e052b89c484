/* Ops that follow the dequantising of a constant work on its codes, so that no f32 copy of it is made. */
#include "kernels/ops/index/index.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/quantised/product.h"
#include "kernels/ops/quantised/quantise.h"
#include "model/passes/quantised/quantised.h"

enum {
  DEEPEST_EXACT_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX),
  BLOCK_GRAIN = 8 /* what the blocks of sn__dense_blocks_class are multiples of */
};

const sn__node *sn__dequantised_constant(const sn__graph *graph, const sn_tensor *x) {
  const sn__node *node = sn__producer(graph, x, &sn__dequantise_class);
  for (int i = 0; node && i < SN__QUANTISE_INPUTS; i++)
    if (node->in[i] && !node->in[i]->buffer) return NULL;
  return node;
}

/* A value's note is its folded form, which other users share. */
sn_tensor *sn__folded(sn__graph *graph, sn_tensor *x) {
  const sn__node *node = sn__dequantised_constant(graph, x);
  if (!node) return x;
  if (!graph->values[x->value].note) {
    sn_tensor *values = sn__submit(&graph->scope, &sn__dequantise_folded_class, node->op->params,
                                   node->op->params_size, node->in, node->op->input_count);
    graph->values[x->value].note = values;
  }
  return graph->values[x->value].note;
}

static const sn__quantise_params *params_of(const sn__node *dequantise) {
  return dequantise->op->params;
}

/* Whether the node makes f32 from codes that take a byte each. */
static bool has_byte_codes(const sn__node *dequantise) {
  return dequantise && dequantise->out[0]->dtype == SN_F32 &&
         sn_dtype_size(dequantise->in[SN__QUANTISE_X]->dtype) == 1;
}

static sn_tensor *transposed_codes(sn__graph *graph, const sn__node *dequantise, const sn_axes *perm) {
  sn__quantise_params params = *params_of(dequantise);
  const int axis = sn__granularity_of(dequantise->op)->axis;
  for (int i = 0; i < perm->count; i++)
    if (perm->axes[i] == axis) params.axis = i;
  sn_tensor *in[SN__QUANTISE_INPUTS];
  for (int i = 0; i < SN__QUANTISE_INPUTS; i++) {
    const bool moves = dequantise->in[i] && (i == SN__QUANTISE_X || (axis >= 0 && params.block_size));
    in[i] = moves ? sn_transpose(&graph->scope, dequantise->in[i], *perm) : dequantise->in[i];
  }
  return sn__graph_resubmit(graph, dequantise, &params, in);
}

static sn_tensor *gathered_codes(sn__graph *graph, const sn__node *dequantise, const sn__node *gather) {
  const sn__gather_codes_params params = {.coding = *params_of(dequantise),
                                          .axis = *(const int *)gather->op->params};
  sn_tensor *const *in = dequantise->in;
  return sn__submit(
      &graph->scope, &sn__gather_codes_class, &params, sizeof params,
      SN__INPUTS(in[SN__QUANTISE_X], in[SN__QUANTISE_SCALE], in[SN__QUANTISE_ZERO], gather->in[1]));
}

/* The product of `x` with the weights that `b` dequantises. */
static sn_tensor *product_of_codes(sn__graph *graph, sn_tensor *x, const sn__node *b, bool transposed) {
  const sn__node *a = sn__producer(graph, x, &sn__dequantise_class);
  sn_tensor *codes = b->in[SN__QUANTISE_X], *scales = b->in[SN__QUANTISE_SCALE],
            *zeros = b->in[SN__QUANTISE_ZERO];
  const int axis = sn__granularity_of(b->op)->axis, depth_axis = transposed;
  const int64_t block_size = axis < 0 ? 0 : params_of(b)->block_size;
  if (block_size ? axis != depth_axis || block_size % BLOCK_GRAIN : axis == depth_axis) return NULL;
  if (!block_size && has_byte_codes(a) && a->in[SN__QUANTISE_SCALE]->buffer &&
      sn__granularity_of(a->op)->axis < 0 && codes->shape.dims[depth_axis] <= DEEPEST_EXACT_SUM)
    return sn_matmul_integer(&graph->scope, a->in[SN__QUANTISE_X], codes,
                             SN_OPTIONS(sn_matmul_integer_options, .a_zero_point = a->in[SN__QUANTISE_ZERO],
                                        .b_zero_point = zeros, .a_scale = a->in[SN__QUANTISE_SCALE],
                                        .b_scale = scales, .transpose_b = transposed));
  const sn__dense_blocks_params params = {.form =
                                              transposed ? SN__BLOCKS_OUTPUTS_FIRST : SN__BLOCKS_INPUTS_FIRST,
                                          .block_size = block_size,
                                          .bits = params_of(b)->bits ? params_of(b)->bits : 8};
  return sn__submit(&graph->scope, &sn__dense_blocks_class, &params, sizeof params,
                    SN__INPUTS(sn__folded(graph, x), codes, scales, zeros, NULL, NULL));
}

static sn_tensor *matmul_of_codes(sn__graph *graph, const sn__node *node) {
  const sn__matmul_params *params = node->op->params;
  const sn__node *b = sn__dequantised_constant(graph, node->in[SN__MATMUL_B]);
  if (!has_byte_codes(b) || b->out[0]->shape.rank != 2 || node->in[SN__MATMUL_A]->dtype != SN_F32 ||
      params->transpose_a || params->alpha != 1 || node->in[SN__MATMUL_SLOPE])
    return NULL;
  sn_tensor *y = product_of_codes(graph, node->in[SN__MATMUL_A], b, params->transpose_b);
  for (int i = SN__MATMUL_BIAS; y && i <= SN__MATMUL_RESIDUAL; i++)
    y = sn__product_plus(graph, y, node->in[i]);
  return y && params->activation.op != SN_UNARY_IDENTITY ? sn_activate(&graph->scope, y, params->activation)
                                                         : y;
}

sn_tensor *sn__use_codes(sn__graph *graph, const sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (cls == &sn__matmul_class) return matmul_of_codes(graph, node);
  if (cls != &sn__transpose_class && cls != &sn__gather_class) return NULL;
  const sn__node *dequantise = sn__dequantised_constant(graph, node->in[0]);
  if (!has_byte_codes(dequantise)) return NULL;
  return cls == &sn__gather_class ? gathered_codes(graph, dequantise, node)
                                  : transposed_codes(graph, dequantise, node->op->params);
}
