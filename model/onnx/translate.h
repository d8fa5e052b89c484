/* Calls the ops of a part on a graph, in turns.
 *
 * A branch whose condition is known, and the body of a function, are taken in as they come. Nodes that need a
 * size which depends on data become one op, which calls them as a part of their own when that is known. */
#ifndef SN_MODEL_ONNX_TRANSLATE_H
#define SN_MODEL_ONNX_TRANSLATE_H

#include "model/onnx/sizes.h"
#include "model/part.h"

typedef struct sn__translator {
  sn__graph *graph;
  sn_model *model;
  struct sn__frame *frame; /* the innermost subgraph that is under way */
  sn__sizes sizes;
  sn_tensor **outputs;
} sn__translator;

/* Failures go to the graph's scope. The `outputs` are set at the end, and borrowed from that scope. */
void sn__translator_begin(sn__translator *self, sn__graph *graph, const sn__part *part,
                          sn_tensor *const *inputs, sn_tensor **outputs);

/* Takes the work that it does off the budget, and says whether it has ended. */
bool sn__translate_some(sn__translator *self, int *budget);

void sn__translator_end(sn__translator *self);

/* import.c: calls a node's ops. There is room after its inputs, which holds the random key. */
bool sn__import_node(sn_scope *scope, const sn__onnx_node *node, sn_tensor *const *inputs,
                     sn_tensor **outputs);

#endif
