/* The rewrite passes. Most are a function for sn__graph_rewrite, in a file of its own, with one
 * line in passes.c. A pass must leave results as they were, up to rounding.
 *
 * A pass runs once for all sizes, where the graph `has_open_sizes`, or else on a binding's real ones. With
 * open sizes, whether it makes a rewrite that changes rounding may depend only on types, ranks, parameters
 * and constants. And the ops that it submits must, at any other sizes, either give the right result or be
 * refused by their `plan`, in which case the model is compiled again. */
#ifndef SN_MODEL_PASSES_PASSES_H
#define SN_MODEL_PASSES_PASSES_H

#include "model/graph.h"

/* The set of passes that a list of names between commas stands for. It fails on a name that is none. */
bool sn__passes_named(const char *names, uint32_t *passes, sn_error *error);

/* A program gets the open round, and says which of the others its bindings get. */
typedef enum sn__round {
  SN__OPEN_ROUND,
  SN__FULL_ROUND, /* every pass: for a network of images, or one whose sizes are fixed */
  SN__LIGHT_ROUND /* only what the open round had to leave, which keeps a new length cheap */
} sn__round;

typedef struct sn__pass_cursor {
  sn__round round;
  uint32_t skipped;
  int next;
  sn__round next_round; /* set by the open round */
} sn__pass_cursor;

/* Goes on with a round, takes its work off the budget, and says whether it has ended. */
bool sn__run_passes(sn__graph *graph, sn__pass_cursor *cursor, int *budget);

void sn__pass_caches(sn__graph *graph, sn__node *node);
void sn__pass_halves(sn__graph *graph, sn__node *node);
void sn__pass_simplify(sn__graph *graph, sn__node *node);
void sn__pass_activations(sn__graph *graph, sn__node *node);
void sn__pass_layer_norm(sn__graph *graph, sn__node *node);
void sn__pass_group_norm(sn__graph *graph, sn__node *node);
void sn__pass_attention(sn__graph *graph, sn__node *node);
void sn__pass_layout(sn__graph *graph, sn__node *node);
void sn__pass_int8(sn__graph *graph, sn__node *node);
void sn__pass_quantised(sn__graph *graph, sn__node *node);
void sn__pass_pads(sn__graph *graph, sn__node *node);
void sn__pass_epilogue(sn__graph *graph, sn__node *node);
void sn__pass_prologue(sn__graph *graph, sn__node *node);
void sn__pass_chains(sn__graph *graph, sn__node *node);
void sn__pass_separable(sn__graph *graph, sn__node *node);

/* These need to see the whole graph. The first two only mark it, for the passes that come next. */
void sn__pass_exactness(sn__graph *graph);
void sn__mark_awaiting(sn__graph *graph);
void sn__pass_views(sn__graph *graph);

#endif
