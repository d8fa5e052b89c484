/* How an ONNX operator becomes Sennet's ops: one table row, and a function that calls ops on a scope.
 *
 * That function always sees inputs whose types and shapes are known, so sn_tensor_dtype and sn_tensor_shape
 * work on them, and it can read the elements of those that its row names. Ops on constants fold as they are
 * called.
 *
 * A node is imported once for all sizes, unless the function asks for the shape of a value whose sizes are
 * open, or reads elements that follow from sizes. Then it is imported again for each binding, out of the
 * sight of the program's passes. So prefer sn__rank_of, and leave sizes to the op's `plan`. */
#ifndef SN_MODEL_ONNX_IMPORT_H
#define SN_MODEL_ONNX_IMPORT_H

#include "kernels/dispatch/op.h"

#include <sennet/sennet.h>

typedef struct sn__onnx_op sn__onnx_op;

/* One node, while it is imported. */
typedef struct sn__import {
  sn_scope *scope;
  const sn__onnx_op *row;
  int opset; /* the model's */
  int input_count, output_count;
  sn_tensor *const *in; /* NULL for one that is left out; at least 16 entries can be read */
  /* The function sets each that sn__import_wants, and may set any of the first 16. One that it leaves NULL,
   * with no error in the scope, is reported as unsupported. */
  sn_tensor **out;
  /* For a row with `random`: u64[2], the run's seed and counter; and a number that is this node's alone. */
  sn_tensor *random_key;
  uint64_t random_stream;
  const struct sn__onnx_node *node;
} sn__import;

enum { SN__ONNX_VARIADIC = INT32_MAX };

struct sn__onnx_op {
  const char *name;
  /* The first opset that this row serves. It serves until the next row of the same name begins. */
  int since;
  int min_inputs, max_inputs; /* the first `min_inputs` are never NULL */
  void (*import)(sn__import *node);
  /* Every attribute that `import` implements, between spaces. A model that has any other is refused when it
   * loads. "mode=constant|edge" also lists the strings allowed, and "to=type" asks for an element type that
   * Sennet has. */
  const char *attributes;
  uint32_t value_inputs; /* SN__BIT(i): `import` reads the elements of input i */
  int code;              /* for a function that serves several rows */
  bool random;
  bool has_subgraphs; /* so `in` goes on with what those take from outside, and variadic inputs may be NULL */
  const char *domain; /* NULL for ONNX's own. In any other, `since` is ignored */
};

#define SN__ONNX_RUNTIME_DOMAIN "com.microsoft"

/* Each family's rows, which end with one that has no name. */
extern const sn__onnx_op sn__onnx_core_ops[], sn__onnx_elementwise_ops[], sn__onnx_linear_ops[],
    sn__onnx_conv_ops[], sn__onnx_pool_ops[], sn__onnx_reduce_ops[], sn__onnx_norm_ops[],
    sn__onnx_movement_ops[], sn__onnx_index_ops[], sn__onnx_resample_ops[], sn__onnx_select_ops[],
    sn__onnx_recurrent_ops[], sn__onnx_random_ops[], sn__onnx_transformer_ops[], sn__onnx_quantised_ops[],
    sn__onnx_int8_ops[], sn__onnx_signal_ops[], sn__onnx_composite_ops[], sn__onnx_branch_ops[],
    sn__onnx_loop_ops[], sn__onnx_sequence_ops[];

/* The row of a node that calls one of the model's functions, whose body is its only attribute. */
extern const sn__onnx_op sn__onnx_call;

/* Refuses the node, whose name and operator are put in front. The functions below do that themselves for an
 * attribute or input of the wrong kind or length, and then return a harmless value. Every op on the scope
 * then returns NULL, so `import` need not check them. */
void sn__import_reject(sn__import *node, sn_status code, const char *format, ...) SN__PRINTF(3);

/* The rank of a tensor, or -1 for NULL. */
int sn__rank_of(const sn_tensor *tensor);

/* Whether the node names its output `index`. */
bool sn__import_wants(const sn__import *node, int index);

bool sn__attr_has(const sn__import *node, const char *name);
int64_t sn__attr_int(sn__import *node, const char *name, int64_t fallback);
float sn__attr_float(sn__import *node, const char *name, float fallback);
const char *sn__attr_string(sn__import *node, const char *name, const char *fallback);
sn_dtype sn__attr_dtype(sn__import *node, const char *name, sn_dtype fallback);
sn_tensor *sn__attr_tensor(sn__import *node, const char *name); /* a constant, borrowed, or NULL */

/* An attribute as the document holds it, if it has this sn__attribute_kind and at most so many values. */
const struct sn__onnx_attribute *sn__attr_find(sn__import *node, const char *name, int kind, int capacity);

/* An integer attribute that must fit an int, such as an axis. */
int sn__attr_small(sn__import *node, const char *name, int fallback);

/* The place of a string attribute in `choices`, such as "constant|reflect|edge". It is 0 if absent. */
int sn__attr_choice(sn__import *node, const char *name, const char *choices);

/* The place of a word in such a list, which ends at a space; or -1. */
int sn__choice_index(const char *choices, const char *word);

/* Lists. Each fills in at most `capacity` values and returns their number, which is 0 if absent. */
int sn__attr_ints(sn__import *node, const char *name, int64_t *values, int capacity);
int sn__attr_floats(sn__import *node, const char *name, float *values, int capacity);
int sn__attr_strings(sn__import *node, const char *name, const char **values, int capacity);

/* The elements of one of the row's value inputs, of any type, converted. 0 if it is left out. */
int sn__input_ints(sn__import *node, int index, int64_t *values, int capacity);
int sn__input_reals(sn__import *node, int index, double *values, int capacity);

/* A value input's elements as they are, or NULL if it is left out. */
const void *sn__input_data(sn__import *node, int index);

/* The elements of any tensor that is a finished constant, or NULL. */
const void *sn__constant_data(sn_tensor *tensor);

/* Axes that later opsets moved from an attribute to a value input: whichever of the two the node has. */
sn_axes sn__import_axes(sn__import *node, const char *name, int index);

#endif
