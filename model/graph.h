/* A model's ops for one set of input shapes, while they are recorded and rewritten. One thread owns it.
 *
 * Calling an op on `graph->scope` plans it and appends a node, or folds it if its inputs are constants. So a
 * pass builds its replacements with the same functions as host code does. A value is a tensor with no buffer,
 * and a constant is an ordinary tensor. */
#ifndef SN_MODEL_GRAPH_H
#define SN_MODEL_GRAPH_H

#include "kernels/dispatch/dispatch.h"

typedef struct sn__node {
  sn__op *op; /* unless it is `planned`, its operands are pending and no pass touches it */
  sn_tensor **in, **out;
  bool is_provisional; /* a transpose that the layout pass made, and expects to cancel */
  bool dead;
  struct sn__node *next_dead;
  /* Result 0 lies in this concat's result, which may be itself, from `target_offset` elements on. */
  const sn_tensor *target;
  int64_t target_offset;
  bool assembled; /* a concat whose inputs are all in place, so it has no job */
} sn__node;

typedef struct sn__value {
  sn__node *producer; /* NULL for an input of the graph */
  int uses;           /* by live nodes, and as an output */
  int pitched_uses;   /* those that take a pitch, as the views pass last counted them */
  bool must_be_exact; /* see sn__pass_exactness */
  sn_tensor *replacement;
  sn_tensor *note; /* for the current pass, and NULL when it begins */
} sn__value;

typedef struct sn__graph {
  sn_scope scope;
  sn__recorder recorder;
  sn__node **nodes; /* in an order in which they can run */
  size_t node_count;
  sn__value *values; /* moves as the graph grows */
  size_t value_count;
  sn_tensor **outputs;
  int output_count;
  bool has_open_sizes; /* the values' sizes are only an example: see passes.h */
} sn__graph;

void sn__graph_open(sn__graph *graph, sn_runtime *runtime);

/* Returns the failure, if any, for the caller to release. */
sn__failure *sn__graph_close(sn__graph *graph);

/* A new value that no node produces. With no shape it is pending. */
sn_tensor *sn__graph_value(sn__graph *graph, sn_dtype dtype, const sn_shape *shape);

/* Names the outputs, in an array that the caller keeps, and drops the nodes that they do not need. */
void sn__graph_set_outputs(sn__graph *graph, sn_tensor **outputs, int count);

/* Shows `rewrite` each planned node in order. Its inputs, and all that lies behind them, are already
 * rewritten, so a pattern is matched at its last node, and one rewrite can build on another. Nodes that lose
 * their last use are dropped at once, which keeps the counts of uses exact. If an op that `rewrite` calls is
 * refused, the node stays as it was. */
void sn__graph_rewrite(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node));

/* Makes every use of a result of the current node see `replacement`. It does nothing if that is NULL, or has
 * another type or shape. */
void sn__graph_replace(sn__graph *graph, const sn_tensor *result, sn_tensor *replacement);

/* Submits a node's class again with other parameters or inputs, where NULL means the node's own, and returns
 * result 0. The node has one result. */
sn_tensor *sn__graph_resubmit(sn__graph *graph, const sn__node *node, const void *params,
                              sn_tensor *const *inputs);

/* Plans a node's op again, after a change to where its inputs lie. */
void sn__graph_replan(sn__graph *graph, sn__node *node);

/* The planned node of this class that produces `x`, or NULL. With no class, any will do. `x` may be NULL. */
sn__node *sn__producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls);

/* The same, if `x` is its only result and has only one use, so that it can be absorbed. */
sn__node *sn__sole_producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls);

static inline int sn__uses(const sn__graph *graph, const sn_tensor *x) {
  return x->buffer ? INT32_MAX : graph->values[x->value].uses;
}

#endif
