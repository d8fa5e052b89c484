#include "model/passes/passes.h"

#include <string.h>

/* In the order in which they run. */
static const struct {
  const char *name;
  void (*rewrite)(sn__graph *graph, sn__node *node);
  void (*rewrite_whole)(sn__graph *graph);
} passes[] = {
    {"halves", sn__pass_halves},
    {"simplify", sn__pass_simplify},
    {"int8", sn__pass_int8},
    {"quantised", sn__pass_quantised},
    {"activations", sn__pass_activations},
    {"layer_norm", sn__pass_layer_norm},
    {"group_norm", sn__pass_group_norm},
    {"attention", sn__pass_attention},
    {"pads", sn__pass_pads},
    {"layout", sn__pass_layout},
    {"pads", sn__pass_pads}, /* again, for those that a transpose had kept from their convolution */
    {"epilogue", sn__pass_epilogue},
    {"quantised", sn__pass_quantised},
    {"simplify", sn__pass_simplify},
    {"prologue", sn__pass_prologue},
    {"chains", sn__pass_chains},
    {"separable", sn__pass_separable},
    {"views", NULL, sn__pass_views},
};

enum { PASS_COUNT = sizeof passes / sizeof passes[0] };

bool sn__passes_named(const char *names, uint32_t *set, sn_error *error) {
  *set = 0;
  for (size_t length; names && *(names += strspn(names, ", ")); names += length) {
    length = strcspn(names, ", ");
    uint32_t named = length == 3 && memcmp(names, "all", 3) == 0 ? UINT32_MAX : 0;
    for (int i = 0; i < PASS_COUNT; i++)
      if (strlen(passes[i].name) == length && memcmp(passes[i].name, names, length) == 0) named |= SN__BIT(i);
    if (!named) {
      sn__error(error, SN_ERROR_ARGUMENT, "no pass is called \"%.*s\"", (int)length, names);
      return false;
    }
    *set |= named;
  }
  return true;
}

void sn__run_passes(sn__graph *graph, uint32_t skipped) {
  for (int i = 0; i < PASS_COUNT && !graph->scope.failure; i++) {
    if (skipped & SN__BIT(i)) continue;
    sn__pass_exactness(graph);
    if (passes[i].rewrite)
      sn__graph_rewrite(graph, passes[i].rewrite);
    else
      passes[i].rewrite_whole(graph);
  }
}
