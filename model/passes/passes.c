#include "model/passes/passes.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/int8/int8.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"

#include <string.h>

/* When a pass runs, besides in the full round. */
enum {
  IF_OPEN = 1 << 0,      /* in the open round */
  IF_NOT_IMAGE = 1 << 1, /* there too, unless the full round follows: it would be in that one's way */
  IF_AWAITING = 1 << 2,  /* in the light round, on the nodes that await sizes */
  IF_SLICED = 1 << 3,    /* in the light round, on a graph that has slices, concats or the like */
  SEES_MOVES = 1 << 4
};

/* In the order in which they run. */
static const struct pass {
  const char *name;
  void (*rewrite)(sn__graph *graph, sn__node *node);
  unsigned when;
  void (*rewrite_whole)(sn__graph *graph);
} passes[] = {
    {"caches", sn__pass_caches, IF_OPEN},
    {"halves", sn__pass_halves, IF_NOT_IMAGE | SEES_MOVES},
    {"simplify", sn__pass_simplify, IF_NOT_IMAGE | IF_AWAITING | IF_SLICED},
    {"activations", sn__pass_activations, IF_OPEN},
    {"int8", sn__pass_int8, IF_NOT_IMAGE},
    {"quantised", sn__pass_quantised, IF_NOT_IMAGE},
    {"layer_norm", sn__pass_layer_norm, IF_OPEN},
    {"group_norm", sn__pass_group_norm},
    {"attention", sn__pass_attention, IF_NOT_IMAGE | IF_AWAITING},
    {"attention", .when = IF_NOT_IMAGE, .rewrite_whole = sn__mark_awaiting},
    {"pads", sn__pass_pads},
    {"layout", sn__pass_layout},
    {"pads", sn__pass_pads}, /* again, for those that a transpose had kept from their convolution */
    {"epilogue", sn__pass_epilogue, IF_NOT_IMAGE | IF_AWAITING},
    {"quantised", sn__pass_quantised, IF_NOT_IMAGE},
    {"simplify", sn__pass_simplify, IF_NOT_IMAGE},
    {"prologue", sn__pass_prologue},
    {"chains", sn__pass_chains, IF_NOT_IMAGE | IF_AWAITING},
    {"separable", sn__pass_separable},
    {"views", .when = IF_SLICED, .rewrite_whole = sn__pass_views},
};

enum { PASS_COUNT = sizeof passes / sizeof passes[0] };
_Static_assert(PASS_COUNT <= 32, "a set of passes has 32 bits");

bool sn__passes_named(const char *names, uint32_t *set, sn_error *error) {
  *set = 0;
  while (names) {
    names += strspn(names, ", ");
    const size_t length = strcspn(names, ", ");
    if (length == 0) break;
    uint32_t named = length == 3 && memcmp(names, "all", 3) == 0 ? UINT32_MAX : 0;
    for (int i = 0; i < PASS_COUNT; i++)
      if (strlen(passes[i].name) == length && memcmp(passes[i].name, names, length) == 0) named |= SN__BIT(i);
    if (!named) {
      sn__error(error, SN_ERROR_ARGUMENT, "no pass is called \"%.*s\"", (int)length, names);
      return false;
    }
    *set |= named;
    names += length;
  }
  return true;
}

static bool has_any(const sn__graph *graph, bool (*is_wanted)(const sn__graph *graph, const sn__node *node)) {
  for (size_t i = 0; i < graph->node_count; i++)
    if (is_wanted(graph, graph->nodes[i])) return true;
  return false;
}

static bool follows_transposed_step(const sn__graph *graph, const sn__node *node) {
  const sn__node *step = sn__producer(graph, node->in[0], NULL);
  return step && (step->op->cls->flags & SN__OP_ELEMENTWISE) &&
         sn__producer(graph, step->in[0], &sn__transpose_class);
}

/* The layout of images, and how to cut them into bands, depend on their sizes. */
static bool is_for_images(const sn__graph *graph, const sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (cls == &sn__transpose_class) return follows_transposed_step(graph, node);
  return cls == &sn__conv_class || cls == &sn__conv_transpose_class || cls == &sn__int8_conv_class ||
         cls == &sn__channel_norm_class;
}

static bool is_sliced(const sn__graph *graph, const sn__node *node) {
  (void)graph;
  const sn__op_class *cls = node->op->cls;
  return cls == &sn__slice_class || cls == &sn__split_class || cls == &sn__concat_class ||
         cls == &sn__expand_class;
}

static bool is_awaiting(const sn__graph *graph, const sn__node *node) {
  (void)graph;
  return node->awaits_sizes;
}

static bool should_run(const sn__graph *graph, const sn__pass_cursor *cursor, unsigned when) {
  if (cursor->round == SN__FULL_ROUND) return true;
  if (cursor->round == SN__OPEN_ROUND)
    return (when & IF_OPEN) || ((when & IF_NOT_IMAGE) && cursor->next_round == SN__LIGHT_ROUND);
  return ((when & IF_AWAITING) && has_any(graph, is_awaiting)) ||
         ((when & IF_SLICED) && has_any(graph, is_sliced));
}

static sn__sight sight_for(sn__round round, unsigned when) {
  if (round == SN__LIGHT_ROUND && !(when & IF_SLICED)) return SN__SEES_AWAITING;
  return when & SEES_MOVES ? SN__SEES_MOVES_TOO : SN__SEES_PLANNED;
}

bool sn__run_passes(sn__graph *graph, sn__pass_cursor *cursor, int *budget) {
  if (cursor->next_round == SN__OPEN_ROUND)
    cursor->next_round = has_any(graph, is_for_images) ? SN__FULL_ROUND : SN__LIGHT_ROUND;
  for (; cursor->next < PASS_COUNT && !graph->scope.failure; cursor->next++) {
    const struct pass *pass = &passes[cursor->next];
    const bool is_under_way = graph->unseen != NULL;
    if (!is_under_way) {
      if ((cursor->skipped & SN__BIT(cursor->next)) || !should_run(graph, cursor, pass->when)) continue;
      if (*budget <= 0) return false;
      sn__pass_exactness(graph);
    }
    if (pass->rewrite_whole)
      pass->rewrite_whole(graph);
    else if (!sn__graph_rewrite_some(graph, pass->rewrite, sight_for(cursor->round, pass->when), budget))
      return false;
  }
  return true;
}
