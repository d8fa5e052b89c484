/* Keeps values inside wider ones, so that slices, splits and concats copy nothing.
 *
 * A slice becomes a view of its input, and a concat's inputs are written straight into its result. Along the
 * last axis, which is where channels are, the rows of such a value lie a pitch apart. So every op that
 * touches it must take a pitch. The pass ties nodes to their places, so none may follow it. */
#include "kernels/ops/movement/movement.h"
#include "model/passes/passes.h"

/* Reading rows that lie apart costs more than a copy saves, where they have fewer bytes than this. */
enum { NARROWEST_ROW = 32 };

typedef struct place {
  const sn_tensor *home; /* the concat's result that the value lies in, or NULL */
  int64_t offset;
  int64_t pitch; /* 0 where the rows are dense */
} place;

typedef struct survey {
  sn__graph *graph;
  place *places; /* for each value */
} survey;

static int64_t width_of(const sn_tensor *x) {
  return x->shape.rank ? x->shape.dims[x->shape.rank - 1] : 1;
}

static bool is_planned_as(const sn__node *node, const sn__op_class *cls) {
  return node->op->planned && node->op->cls == cls && node->op->view_offset < 0;
}

static void count_pitched_uses(sn__graph *graph) {
  for (size_t i = 0; i < graph->value_count; i++) graph->values[i].pitched_uses = 0;
  for (size_t i = 0; i < graph->node_count; i++) {
    const sn__node *node = graph->nodes[i];
    for (int k = 0; node->op->planned && node->op->view_offset < 0 && k < node->op->input_count; k++) {
      const sn__operand *in = &node->op->in[k];
      if (in->takes_pitch && in->dtype == in->given && !in->pack && node->in[k] && !node->in[k]->buffer)
        graph->values[node->in[k]->value].pitched_uses++;
    }
  }
}

static bool may_be_read_apart(const sn__graph *graph, const sn_tensor *x) {
  const sn__value *value = &graph->values[x->value];
  return value->pitched_uses == value->uses &&
         width_of(x) * (int64_t)sn_dtype_size(x->dtype) >= NARROWEST_ROW;
}

static void split_into_slices(sn__graph *graph, sn__node *node) {
  const sn__op *op = node->op;
  if (op->cls != &sn__split_class || sn__join_axis(op) != op->in[0].shape.rank - 1) return;
  for (int i = 0; i < op->output_count; i++)
    if (!may_be_read_apart(graph, node->out[i])) return;
  int64_t start = 0;
  for (int i = 0; i < op->output_count; i++) {
    const int64_t end = start + width_of(node->out[i]);
    sn__graph_replace(graph, node->out[i], sn_slice(&graph->scope, node->in[0], -1, start, end));
    start = end;
  }
}

static void view_slice(const survey *s, sn__node *node) {
  const sn__slice_params *p = node->op->params;
  const sn_tensor *x = node->in[0], *y = node->out[0];
  const int last = x->shape.rank - 1;
  if (x->buffer || y->count == 0 || !may_be_read_apart(s->graph, y) || p->steps[last] != 1) return;
  for (int axis = 0; axis < last; axis++)
    if (p->shape.dims[axis] != x->shape.dims[axis] || p->steps[axis] != 1) return;
  const int64_t start = p->starts[last];
  if (!sn__graph_own_op(s->graph, node)) return;
  node->op->view_offset = start;
  s->places[y->value].pitch = width_of(x);
}

/* Where input `index` of a concat belongs, if the one before it belongs at `before`. */
static place next_part(const sn__node *concat, int index, place before) {
  const sn_shape *shape = &concat->in[index - 1]->shape;
  before.offset += sn__shape_product(shape, sn__join_axis(concat->op), shape->rank);
  return before;
}

static bool is_at(const survey *s, const sn_tensor *x, place where) {
  const place *own = x->buffer ? NULL : &s->places[x->value];
  return own && own->home == where.home && own->offset == where.offset && own->pitch == where.pitch;
}

static void put(const survey *s, sn__node *producer, place where) {
  s->places[producer->out[0]->value] = where;
  producer->target = where.home;
  producer->target_offset = where.offset;
  if (where.pitch && sn__graph_own_op(s->graph, producer)) producer->op->pitch = where.pitch;
}

static void aim(const survey *s, const sn_tensor *x, place where) {
  sn__node *producer = sn__producer(s->graph, x, NULL);
  if (!producer || producer->target) return;
  const sn__op *op = producer->op;
  if (op->output_count != 1 || op->view_offset >= 0 || op->out[0].dtype != op->out[0].given) return;
  if (!where.pitch || (op->takes_pitch && (sn__uses(s->graph, x) == 1 || may_be_read_apart(s->graph, x))))
    put(s, producer, where);
}

/* Whether a later concat has put the inputs side by side already, as each one in a dense block does. */
static bool is_range_of_later(const survey *s, const sn__node *concat, bool has_rows) {
  if (concat->in[0]->buffer) return false;
  place part = s->places[concat->in[0]->value];
  if (!part.home || (part.pitch != 0) != has_rows) return false;
  for (int i = 1; i < concat->op->input_count; i++) {
    part = next_part(concat, i, part);
    if (!is_at(s, concat->in[i], part)) return false;
  }
  return !has_rows || may_be_read_apart(s->graph, concat->out[0]);
}

static void assemble(const survey *s, sn__node *concat) {
  sn__op *op = sn__graph_own_op(s->graph, concat);
  if (!op) return;
  const sn_tensor *whole = concat->out[0];
  const int axis = sn__join_axis(op);
  const bool has_rows = sn__shape_product(&whole->shape, 0, axis) > 1;
  if (has_rows && axis != whole->shape.rank - 1) return;
  for (int i = 0; i < op->input_count; i++)
    if (concat->in[i]->count == 0) return;
  if (!concat->target)
    put(s, concat,
        is_range_of_later(s, concat, has_rows) ? s->places[concat->in[0]->value] : (place){.home = whole});

  place part = s->places[whole->value];
  if (has_rows && !part.pitch) part.pitch = width_of(whole);
  concat->assembled = true;
  for (int i = 0; i < op->input_count; i++) {
    if (i > 0) part = next_part(concat, i, part);
    aim(s, concat->in[i], part);
    op->in[i].is_in_place = is_at(s, concat->in[i], part);
    concat->assembled &= op->in[i].is_in_place;
  }
}

/* Tells a node where its inputs now lie. */
static void settle(const survey *s, sn__node *node) {
  sn__op *op = node->op;
  bool moved = false;
  for (int i = 0; i < op->input_count; i++) {
    const int64_t pitch = node->in[i] && !node->in[i]->buffer ? s->places[node->in[i]->value].pitch : 0;
    if (pitch) op = sn__graph_own_op(s->graph, node);
    if (!op) return;
    if (pitch) op->in[i].pitch = pitch;
    moved |= pitch || op->in[i].is_in_place;
  }
  if (!moved || node->assembled) return;
  if (op->view_offset >= 0)
    s->places[node->out[0]->value].pitch = op->in[0].pitch;
  else
    sn__graph_replan(s->graph, node);
}

void sn__pass_views(sn__graph *graph) {
  count_pitched_uses(graph);
  sn__graph_rewrite(graph, split_into_slices);
  if (graph->scope.failure) return;
  const survey s = {
      .graph = graph,
      .places = sn__calloc(sn__runtime_heap(graph->scope.runtime), graph->value_count, sizeof(place))};
  if (!s.places) {
    sn__scope_fail(&graph->scope, &sn__out_of_memory);
    return;
  }
  count_pitched_uses(graph);
  for (size_t i = 0; i < graph->node_count; i++)
    if (is_planned_as(graph->nodes[i], &sn__slice_class)) view_slice(&s, graph->nodes[i]);
  /* Backwards, so that a concat has its own place before its inputs get theirs. */
  for (size_t i = graph->node_count; i-- > 0;)
    if (is_planned_as(graph->nodes[i], &sn__concat_class)) assemble(&s, graph->nodes[i]);
  for (size_t i = 0; i < graph->node_count; i++)
    if (graph->nodes[i]->op->planned) settle(&s, graph->nodes[i]);
  sn__free(s.places);
}
