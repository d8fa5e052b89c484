/* Shape arithmetic as small scalar programs.
 *
 * Exporters spell a reshape's target with a dozen nodes. Here each element of such a value is a term: a
 * number, a size of some value, or arithmetic on terms. Nodes that only move elements then cost a binding
 * nothing, and a value that an op reads costs it one step. */
#ifndef SN_MODEL_ONNX_SIZES_H
#define SN_MODEL_ONNX_SIZES_H

#include "model/graph.h"
#include "model/onnx/document.h"

/* A graph's value. It has a tensor, or terms, or both, or neither if it was left out. */
typedef struct sn__sized {
  sn_tensor *tensor;
  sn_tensor *terms; /* a constant of i64 in the value's shape, with the number of each element's term */
} sn__sized;

typedef struct sn__sizes {
  sn__graph *graph;
  struct sn__term *terms;
  size_t count;
} sn__sizes;

enum { SN__MOST_SIZE_OPERANDS = SN__SHORT_LIST - 1 };

/* Works out a node's one result in terms, or returns false and leaves it to be imported. */
bool sn__sizes_follow(sn__sizes *sizes, const sn__onnx_node *node, const sn__sized *inputs,
                      sn__sized *result);

/* The value's tensor, for which it may have to add a step. */
sn_tensor *sn__sized_tensor(sn__sizes *sizes, sn__sized *value);

void sn__sizes_free(sn__sizes *sizes);

/* Whether an operator is one that sizes commonly go through. */
bool sn__is_size_arithmetic(const sn__onnx_node *node);

#endif
