/* Builds small ONNX models in memory, and runs them in the test's scope.
 *
 *   onnx_graph *g = onnx_begin(11);
 *   onnx_input(g, "x", x);
 *   onnx_constant(g, "w", w);
 *   onnx_node(g, "Conv", "x,w", "y", "strides=[2,2] auto_pad='SAME_UPPER'");
 *   expect_close(onnx_run(g, "y")[0], want, 1e-5, 1e-6); */
#ifndef TESTS_SUPPORT_ONNX_H
#define TESTS_SUPPORT_ONNX_H

#include "tests/support/test.h"

/* Lives until the test ends. */
typedef struct onnx_graph onnx_graph;

onnx_graph *onnx_begin(int opset);

/* Declares an input of the array's type and rank, with open sizes. onnx_run feeds it the array. */
void onnx_input(onnx_graph *graph, const char *name, array values);
void onnx_constant(onnx_graph *graph, const char *name, array values);

/* A constant of any of ONNX's TensorProto.DataType, as a file holds it. */
void onnx_raw_constant(onnx_graph *graph, const char *name, int data_type, sn_shape shape, const void *bytes,
                       size_t size);

/* Zeros, but for `values` at `places`: flat indices, or a row of coordinates for each. */
void onnx_sparse_constant(onnx_graph *graph, const char *name, sn_shape shape, array values, array places);

/* A vector of u8 that lies in another file. */
void onnx_external_bytes(onnx_graph *graph, const char *name, int64_t count, const char *location);

/* Names stand between commas, and an empty one is left out. Attributes stand between spaces:
 *   axis=-1  alpha=0.5  mode='edge'  pads=[1,1]  scales=[1.0,2.5]  activations=['Tanh','Relu']
 * A number with a point is a float. value=@c is the tensor of an earlier constant `c`, and
 * then_branch=#b is a graph that onnx_branch has named `b`. In a function, alpha=$a is its attribute `a`. */
void onnx_node(onnx_graph *graph, const char *op, const char *inputs, const char *outputs,
               const char *attributes);

void onnx_branch(onnx_graph *graph, const char *name, onnx_graph *branch, const char *outputs);

/* Makes the nodes of `body` a function, which a node calls as "local.NAME". */
void onnx_function(onnx_graph *graph, const char *name, const onnx_graph *body, const char *inputs,
                   const char *outputs, const char *defaults);

/* The serialised model, with these outputs. */
const void *onnx_bytes(onnx_graph *graph, const char *outputs, size_t *size);

/* Loads the model and runs it. If it cannot be loaded, the outputs are NULL and the cause is in the scope,
 * for expect_error. */
sn_tensor **onnx_run(onnx_graph *graph, const char *outputs);

/* The same, with a model's options. */
sn_tensor **onnx_run_with(onnx_graph *graph, const char *outputs, const sn_model_options *load,
                          const sn_run_options *run);

#endif
