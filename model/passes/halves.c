/* Keeps a model's f16 and bf16 values in f32 from one op to the next, so that it converts at its edges.
 *
 * A half's note is the same value in f32. An op is submitted again on those, and its results are narrowed for
 * whoever still wants them, which is usually no one. A Cast to a half in the model still rounds, and so does
 * a value that must be exact, which gets no note. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/movement/movement.h"
#include "model/passes/match.h"

#include <sennet/ops/cast.h>

static bool is_half(const sn_tensor *x) {
  return x && sn__dtype_in(x->dtype, SN__HALVES);
}

static sn_tensor *known_wide(const sn__graph *graph, const sn_tensor *x) {
  sn_tensor *wide = is_half(x) && !x->buffer ? graph->values[x->value].note : NULL;
  const sn__node *producer = wide && !wide->buffer ? graph->values[wide->value].producer : NULL;
  return producer && !producer->dead ? wide : NULL;
}

static sn_tensor *widened(sn__graph *graph, sn_tensor *x) {
  sn_tensor *wide = is_half(x) ? known_wide(graph, x) : x;
  if (wide || !x) return wide;
  wide = sn_cast(&graph->scope, x, SN_F32);
  if (!x->buffer) graph->values[x->value].note = wide;
  return wide;
}

/* Ops that only move elements, and have none among their parameters. */
static bool only_moves(const sn__op *op) {
  static const sn__op_class *const classes[] = {&sn__reshape_class, &sn__transpose_class, &sn__concat_class,
                                                &sn__split_class,   &sn__slice_class,     &sn__expand_class,
                                                &sn__tile_class,    &sn__block_class};
  for (size_t i = 0; i < sizeof classes / sizeof classes[0]; i++)
    if (op->cls == classes[i]) return true;
  return op->cls == &sn__pad_class && ((const sn__pad_params *)op->params)->value.bits == 0;
}

/* An op reads a cache as it is, since widening it would take time in proportion to all the tokens so far. */
static bool is_cache(const sn__op *op, int input) {
  return op->in[input].takes_slabs && !only_moves(op);
}

/* A concat that adds to an input of the model is growing a cache, which must not be copied. */
static bool grows_a_cache(const sn__graph *graph, const sn__node *node) {
  const sn_tensor *first = node->op->cls == &sn__concat_class ? node->in[0] : NULL;
  return first && !first->buffer && !graph->values[first->value].producer;
}

static bool should_widen(const sn__graph *graph, const sn__node *node) {
  if (grows_a_cache(graph, node)) return false;
  bool computes = node->op->cls->flags & SN__OP_WIDENS,
       follows = node->op->cls == &sn__cast_class || node->only_moves || only_moves(node->op);
  for (int i = 0; i < node->op->input_count; i++)
    if ((computes && is_half(node->in[i]) && !is_cache(node->op, i)) ||
        (follows && known_wide(graph, node->in[i])))
      return true;
  return false;
}

void sn__pass_halves(sn__graph *graph, sn__node *node) {
  const sn__op *op = node->op;
  sn__tensor_list list;
  if (!should_widen(graph, node) ||
      !sn__list_open(&list, &graph->scope, (size_t)op->input_count + (size_t)op->output_count))
    return;
  sn_tensor **in = list.items, **out = in + op->input_count;
  for (int i = 0; i < op->input_count; i++) {
    const bool stays = is_cache(op, i) && !known_wide(graph, node->in[i]);
    in[i] = stays ? node->in[i] : widened(graph, node->in[i]);
  }
  sn__submit_many(&graph->scope, op->cls, op->params, op->params_size, in, op->input_count, out,
                  op->output_count);
  for (int i = 0; i < op->output_count && out[i]; i++) {
    sn_tensor *result =
        out[i]->dtype == node->out[i]->dtype ? out[i] : sn_cast(&graph->scope, out[i], node->out[i]->dtype);
    if (result && result != out[i] && !result->buffer && !sn__must_be_exact(graph, node->out[i]))
      graph->values[result->value].note = out[i];
    sn__graph_replace(graph, node->out[i], result);
  }
  sn__list_close(&list);
}
