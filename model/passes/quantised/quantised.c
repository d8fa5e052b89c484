#include "model/passes/passes.h"

void sn__pass_quantised(sn__graph *graph, sn__node *node) {
  (void)graph;
  (void)node;
}
