/* A model's ops, while they are recorded and rewritten for a program or a binding. It needs the model's
 * building lock.
 *
 * Calling an op on `graph->scope` plans it and appends a node, or folds it if its inputs are constants. So a
 * pass builds its replacements with the same functions as host code does. A value is a symbol, and a constant
 * is a handle of the model's weights.
 *
 * A program's graph has the sizes of one example, which stand for any. Whatever cannot be done without them
 * becomes an opaque node: an op that is left as it was called, for each binding to call again. */
#ifndef SN_MODEL_GRAPH_H
#define SN_MODEL_GRAPH_H

#include "model/weights.h"

/* Compiling and binding go in turns, each with a budget, so that they can be cancelled and give way to urgent
 * work. A unit is a pass's look at one node, or about 50 ns, and a turn is about half a millisecond. */
enum { SN__TURN_BUDGET = 10000, SN__PLANNING_COST = 20 };

typedef struct sn__node {
  sn__op *op; /* unless it is `planned`, it is opaque or its operands are pending */
  sn_tensor **in, **out;
  bool is_provisional; /* a transpose that the layout pass made, and expects to cancel */
  bool only_moves;     /* an opaque node that, in the example, did nothing to elements but move them */
  bool awaits_sizes;   /* the program's passes leave it alone, for those of each binding */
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
  bool is_open;       /* its sizes may differ from the example's */
  sn_tensor *example; /* if its elements follow from sizes alone: the handle of those in the example */
  sn_tensor *replacement;
  sn_tensor *note; /* for the current pass, and NULL when it begins */
} sn__value;

typedef struct sn__graph {
  sn_scope scope;
  sn__recorder recorder;
  sn__keeper keeper;
  sn__weights *weights;
  sn__node **nodes; /* in an order in which they can run */
  size_t node_count;
  sn__value *values; /* moves as the graph grows */
  size_t value_count;
  sn_tensor **outputs;
  int output_count;
  bool is_subgraph;    /* other nodes, which it cannot see, read its outputs */
  bool has_open_sizes; /* the values' sizes are only an example: see passes.h */
  bool *saw_example;   /* while an op expands, where to note that it has looked at the example */

  /* While a pass is under way, the nodes that it has yet to see. */
  sn__node **unseen;
  size_t unseen_count, next_unseen;
} sn__graph;

void sn__graph_open(sn__graph *graph, sn__weights *weights);

/* Returns the failure, if any, for the caller to release. */
sn__failure *sn__graph_close(sn__graph *graph);

/* The graph's failure so far, borrowed, or NULL. That includes any of a weight that a pass could not read. */
sn__failure *sn__graph_failure(sn__graph *graph);

/* A new value that no node produces. With no shape it is pending. */
sn_tensor *sn__graph_value(sn__graph *graph, sn_dtype dtype, const sn_shape *shape);

/* Appends a node for a planned op, with no more ado. Its constants must be handles. */
bool sn__graph_add_node(sn__graph *graph, sn__op *op, sn_tensor *const *inputs, sn_tensor **outputs);

/* graph_calls.c: a value as it is, and for any other tensor its handle. NULL after a failure. */
sn_tensor *sn__graph_handle(sn__graph *graph, sn_tensor *x);

/* graph_calls.c: sets the hooks through which the graph's scope and symbols call it. */
void sn__graph_listen(sn__graph *graph);

/* Names the outputs, in an array that the caller keeps, and drops the nodes that they do not need. */
void sn__graph_set_outputs(sn__graph *graph, sn_tensor **outputs, int count);

/* Shows `rewrite` each planned node in order. Its inputs, and all that lies behind them, are already
 * rewritten, so a pattern is matched at its last node, and one rewrite can build on another. Nodes that lose
 * their last use are dropped at once, which keeps the counts of uses exact. If an op that `rewrite` calls is
 * refused, the node stays as it was. */
void sn__graph_rewrite(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node));

/* Which nodes a pass is shown. */
typedef enum sn__sight {
  SN__SEES_PLANNED,
  SN__SEES_MOVES_TOO, /* opaque nodes that only move */
  SN__SEES_AWAITING   /* only the planned nodes that have awaited sizes */
} sn__sight;

/* The same from where the last call left off. It takes its work off the budget, and says whether it has
 * ended. */
bool sn__graph_rewrite_some(sn__graph *graph, void (*rewrite)(sn__graph *graph, sn__node *node),
                            sn__sight sight, int *budget);

/* Makes every use of a result of the current node see `replacement`. It does nothing if that is NULL, or has
 * another type or shape. */
void sn__graph_replace(sn__graph *graph, const sn_tensor *result, sn_tensor *replacement);

/* Submits a node's class again with other parameters or inputs, where NULL means the node's own, and returns
 * result 0. The node has one result. */
sn_tensor *sn__graph_resubmit(sn__graph *graph, const sn__node *node, const void *params,
                              sn_tensor *const *inputs);

/* Plans a node's op again, after a change to where its inputs lie. */
void sn__graph_replan(sn__graph *graph, sn__node *node);

/* The node's op, to change. It is planned again first if another binding shares it. */
sn__op *sn__graph_own_op(sn__graph *graph, sn__node *node);

/* The planned node of this class that produces `x`, or NULL. With no class, any will do. `x` may be NULL. */
sn__node *sn__producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls);

/* The same, if `x` is its only result and has only one use, so that it can be absorbed. */
sn__node *sn__sole_producer(const sn__graph *graph, const sn_tensor *x, const sn__op_class *cls);

static inline int sn__uses(const sn__graph *graph, const sn_tensor *x) {
  return x->buffer ? INT32_MAX : graph->values[x->value].uses;
}

#endif
