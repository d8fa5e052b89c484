/* A part: the nodes of one graph that lie between some values that are given and some that are wanted.
 *
 * It is what gets compiled and called. A run calls the part of the main graph behind its outputs, and a loop
 * the part that is its body. The nodes that need a size which depends on data are a part of their own, which
 * is called once that is known. A model makes each part once, and keeps it for its whole life. */
#ifndef SN_MODEL_PART_H
#define SN_MODEL_PART_H

#include "model/onnx/document.h"

/* Each list holds numbers of the graph's values. */
typedef struct sn__part_key {
  const sn__onnx_graph *graph;
  int input_count, constant_count, output_count;
  const int *inputs, *constant_values, *outputs;
  sn_tensor *const *constants; /* handles, or NULL for a value that was left out */
  int first_effect;            /* the node from which on a recording's effects belong to the part */
} sn__part_key;

typedef struct sn__part {
  sn__part_key key;
  sn_model *model;
  _Atomic(struct sn__part *) next;

  /* Under the model's building lock. */
  sn__list programs;             /* the most recently used first */
  struct sn__compiler *compiler; /* while one is under way */

  /* Under the model's cache lock. */
  sn__list bindings; /* the most recently used first */
  size_t binding_count;
} sn__part;

/* Finds or makes a part. It takes no lock. NULL without memory. */
sn__part *sn__part_for(sn_model *model, const sn__part_key *key);
void sn__part_free(sn__part *part);

/* Whether a call reads this input before it binds, as sizes or a branch follow from it. */
bool sn__part_reads(const sn__part *part, int index, const sn_tensor *input);

#endif
