#include "kernels/ops/linear/linear.h"
#include "model/onnx/import.h"

static void import_matmul(sn__import *node) {
  node->out[0] = sn_matmul(node->scope, node->in[0], node->in[1], NULL);
}

static bool expect_matrix(sn__import *node, int index, const char *name) {
  if (sn__rank_of(node->in[index]) == 2) return true;
  const sn_shape shape = sn_tensor_shape(node->in[index]);
  sn__import_reject(node, SN_ERROR_SHAPE, "%s must be a matrix, and is %s", name,
                    sn__shape_text(&shape).text);
  return false;
}

static void import_gemm_of_any_rank(sn__import *node) {
  if (!expect_matrix(node, 1, "B")) return;
  const sn__matmul_params params = {.transpose_a = sn__attr_int(node, "transA", 0) != 0,
                                    .transpose_b = sn__attr_int(node, "transB", 0) != 0,
                                    .alpha = sn__attr_float(node, "alpha", 1)};
  /* As in BLAS, a beta of 0 means that C is not read, so a NaN there stays out. */
  const float beta = sn__attr_float(node, "beta", 1);
  sn_tensor *c = beta == 0 ? NULL : node->in[2];
  if (c && beta != 1) c = sn_binary_scalar(node->scope, SN_BINARY_MUL, c, beta);
  node->out[0] = sn__submit(node->scope, &sn__matmul_class, &params, sizeof params,
                            SN__INPUTS(node->in[0], node->in[1], c, NULL, NULL));
}

static void import_gemm(sn__import *node) {
  if (expect_matrix(node, 0, "A")) import_gemm_of_any_rank(node);
}

static void import_einsum(sn__import *node) {
  node->out[0] =
      sn_einsum(node->scope, sn__attr_string(node, "equation", NULL), node->in, (size_t)node->input_count);
}

const sn__onnx_op sn__onnx_linear_ops[] = {
    {"Einsum", 12, 1, SN__ONNX_VARIADIC, import_einsum, "equation"},
    {"Gemm", 7, 3, 3, import_gemm, "alpha beta transA transB"},
    {"Gemm", 11, 2, 3, import_gemm, "alpha beta transA transB"},
    {"Gemm", 29, 2, 3, import_gemm_of_any_rank, "alpha beta transA transB"},
    {"MatMul", 1, 2, 2, import_matmul, ""},
    {0},
};
