#include "model/passes/passes.h"

void sn__pass_int8(sn__graph *graph, sn__node *node) {
  (void)graph;
  (void)node;
}
