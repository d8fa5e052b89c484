/* Finds softmax(scale * q k^T + masks) v, with a softcap or a guard against NaN. Then any attention takes in
 * the movement that splits, repeats and merges its heads.
 *
 * Seeing through a reshape takes real sizes. With open ones, the pass leaves alone what would gain from that.
 */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/linear/linear.h"
#include "kernels/ops/movement/movement.h"
#include "kernels/ops/norm/norm.h"
#include "kernels/ops/transformer/heads.h"
#include "model/passes/match.h"

#include <math.h>

enum { Q = SN__ATTENTION_Q, K = SN__ATTENTION_K, V = SN__ATTENTION_V, RANK = SN__HEAD_AXES };

/* No exporter has more nodes in one run of a pattern. The bound keeps the pass linear. */
enum { LONGEST_RUN = 12 };

/* Attention scales q first. Within this range, and its inverse, that loses nothing to underflow. */
#define LEAST_SCALE 0x1p-20

static bool is_moderate(double scale) {
  return fabs(scale) >= LEAST_SCALE && fabs(scale) <= 1 / LEAST_SCALE;
}

/* Whether a node gives all of its input another shape, and the pass may rely on that shape. */
static bool is_reshape(const sn__graph *graph, const sn__node *node) {
  return node && !graph->has_open_sizes && node->op->view_offset == 0 &&
         node->in[0]->count == node->out[0]->count;
}

static bool is_float_cast(const sn__node *node) {
  return node && node->op->cls == &sn__cast_class && sn__dtype_in(node->in[0]->dtype, SN__SINGLES) &&
         sn__dtype_in(node->out[0]->dtype, SN__SINGLES);
}

static int64_t from_end(const sn_tensor *x, int axis) {
  return x->shape.dims[x->shape.rank - axis];
}

/* Operands */

/* Where an operand's roles lie in a dense tensor, as the pass steps back over what made the operand. */
typedef struct view {
  sn_tensor *x;
  sn__heads heads;
  double scale; /* the attention's */
  bool has_moved;
} view;

/* With open sizes only the order of four axes matters, and any sizes above 1 show that. */
static sn_shape shape_of(const sn__graph *graph, const sn_tensor *x) {
  return graph->has_open_sizes ? SN_SHAPE(2, 2, 2, 2) : x->shape;
}

/* Each role must lie within one axis. */
static bool undo_transpose(const sn__graph *graph, const sn__node *node, sn__heads *h) {
  const sn_axes *perm = node->op->params;
  const sn_shape before = shape_of(graph, node->in[0]), after = shape_of(graph, node->out[0]);
  int64_t from[SN_MAX_RANK], to[SN_MAX_RANK];
  sn__shape_strides(&before, from);
  sn__shape_strides(&after, to);
  for (int role = 0; role < RANK; role++) {
    if (h->dims[role] == 1) continue;
    int axis = 0;
    while (axis < after.rank - 1 && to[axis] > h->strides[role]) axis++;
    if (h->strides[role] % to[axis] || to[axis] * after.dims[axis] % (h->strides[role] * h->dims[role]))
      return false;
    h->strides[role] = h->strides[role] / to[axis] * from[perm->axes[axis]];
  }
  return true;
}

/* The expand must only give each head some copies beside it. */
static bool undo_repeats(const sn__node *node, sn__heads *h) {
  const sn_shape *before = &node->in[0]->shape, *after = &node->out[0]->shape;
  const int64_t copies = node->out[0]->count / node->in[0]->count, stride = h->strides[SN__HEADS];
  if (before->rank != after->rank || copies == 1 || h->dims[SN__HEADS] % copies) return false;
  int axis = 0;
  while (before->dims[axis] == after->dims[axis]) axis++;
  if (after->dims[axis] != copies || sn__shape_product(after, axis + 1, after->rank) != stride) return false;
  h->dims[SN__HEADS] /= copies;
  for (int role = 0; role < RANK; role++)
    if (h->strides[role] > stride) h->strides[role] /= copies;
  if (h->dims[SN__HEADS] == 1) h->strides[SN__HEADS] = 0;
  return true;
}

/* Only a factor that shrinks, since then no product is larger than the model's own. */
static sn_tensor *undo_scaling(sn__node *node, double *scale) {
  double factor = 1;
  sn_tensor *x = sn__match_scaling(node, &factor);
  if (!x || fabs(factor) > 1 || fabs(*scale * factor) > 1 || !is_moderate(*scale * factor)) return NULL;
  *scale *= factor;
  return x;
}

static bool step_back(const sn__graph *graph, int input, view *v) {
  sn__node *node = sn__producer(graph, v->x, NULL);
  if (!node) return false;
  const sn__op_class *cls = node->op->cls;
  sn_tensor *x = NULL;
  if (is_reshape(graph, node) || (input != Q && is_float_cast(node) && v->x->dtype == SN_F32)) {
    x = node->in[0];
  } else if (cls == &sn__transpose_class) {
    x = undo_transpose(graph, node, &v->heads) ? node->in[0] : NULL;
    v->has_moved = true;
  } else if (cls == &sn__expand_class) {
    x = input != Q && !graph->has_open_sizes && undo_repeats(node, &v->heads) ? node->in[0] : NULL;
    v->has_moved = true;
  } else if (input != V) {
    x = undo_scaling(node, &v->scale);
  }
  v->x = x;
  return x != NULL;
}

static sn_shape shape_in(const sn__head_layout *layout, const sn__heads *h) {
  sn_shape shape = {.rank = RANK};
  for (int role = 0; role < RANK; role++) shape.dims[layout->axes[role]] = h->dims[role];
  return shape;
}

/* Finds an order of the roles that gives these strides. Axes of size 1 leave a choice, and then one that
 * gives `preferred` wins. */
static bool find_layout(const sn__heads *h, const sn_shape *preferred, bool features_last,
                        sn__head_layout *found) {
  bool has_found = false;
  for (int order = 0; order < RANK * RANK * RANK; order++) {
    sn__head_layout layout = {.axes = {order / (RANK * RANK), order / RANK % RANK, order % RANK}};
    int *axes = layout.axes;
    if (axes[0] == axes[1] || axes[0] == axes[2] || axes[1] == axes[2]) continue;
    axes[SN__FEATURES] = 0 + 1 + 2 + 3 - axes[0] - axes[1] - axes[2];
    const sn_shape shape = shape_in(&layout, h);
    const sn__heads dense = sn__heads_of(&shape, &layout);
    bool fits = !features_last || axes[SN__FEATURES] == RANK - 1;
    for (int role = 0; role < RANK; role++) fits &= dense.strides[role] == h->strides[role];
    if (!fits) continue;
    const bool is_preferred = sn__shape_equal(&shape, preferred);
    if (is_preferred || !has_found) *found = layout;
    has_found = true;
    if (is_preferred) break;
  }
  return has_found;
}

/* A call of the attention class. */
typedef struct call {
  sn__attention_params params;
  sn_tensor *in[SN__ATTENTION_INPUTS];
} call;

/* PyTorch works out the default scale from the shape of q, so it is a constant only once sizes are real. */
static bool scales_by_a_size(const sn__graph *graph, const sn__node *node) {
  for (int side = 0; node->op->cls == &sn__binary_class && side < 2; side++) {
    const sn_tensor *factor = node->in[side];
    if (!factor->buffer && factor->count == 1 && graph->values[factor->value].example) return true;
  }
  return false;
}

static bool may_hide_moves(const sn__graph *graph, const sn_tensor *x) {
  const sn__node *node = x->buffer ? NULL : graph->values[x->value].producer;
  return node && (!node->op->planned || node->op->cls == &sn__reshape_class || scales_by_a_size(graph, node));
}

/* Reads an operand from as far back as it can. Returns false if real sizes might take that further. */
static bool fold_operand(sn__graph *graph, call *c, int input) {
  sn__head_layout *layout = &c->params.operands[input];
  if (layout->parts || (!graph->has_open_sizes && c->in[input]->count == 0)) return true;
  const sn_shape first = shape_of(graph, c->in[input]);
  view best = {.x = c->in[input], .heads = sn__heads_of(&first, layout), .scale = c->params.scale}, v = best;
  for (int i = 0; i < LONGEST_RUN && step_back(graph, input, &v); i++) {
    const sn_shape shape = shape_of(graph, v.x);
    if (find_layout(&v.heads, &shape, input == Q, layout)) best = v;
  }
  const sn_shape shape = shape_in(layout, &best.heads), own = shape_of(graph, best.x);
  /* A reshape that is already there may be all that was stepped over, and is no gain. */
  const bool is_the_same = !best.has_moved && best.scale == c->params.scale &&
                           best.x->dtype == c->in[input]->dtype && sn__shape_equal(&shape, &first);
  if (sn__shape_equal(&shape, &own))
    c->in[input] = best.x;
  else if (!is_the_same)
    c->in[input] = sn_reshape(&graph->scope, best.x, shape);
  c->params.scale = best.scale;
  return !graph->has_open_sizes || input == Q || best.has_moved || !may_hide_moves(graph, best.x);
}

static bool fold_operands(sn__graph *graph, call *c) {
  bool is_final = true;
  for (int input = Q; input <= V; input++) is_final &= fold_operand(graph, c, input);
  return is_final;
}

static sn_tensor *submit(sn__graph *graph, const call *c) {
  return sn__submit(&graph->scope, &sn__attention_class, &c->params, sizeof c->params, c->in,
                    SN__ATTENTION_INPUTS);
}

static call call_of(const sn__node *attention) {
  call c = {.params = *(const sn__attention_params *)attention->op->params};
  for (int i = 0; i < SN__ATTENTION_INPUTS; i++) c.in[i] = attention->in[i];
  return c;
}

static sn_tensor *with_folded_operands(sn__graph *graph, const sn__node *attention) {
  call c = call_of(attention);
  fold_operands(graph, &c);
  const bool has_changed =
      c.in[Q] != attention->in[Q] || c.in[K] != attention->in[K] || c.in[V] != attention->in[V];
  return has_changed ? submit(graph, &c) : NULL;
}

static sn_tensor *with_merged_heads(sn__graph *graph, const sn__node *transpose) {
  const sn_axes *perm = transpose->op->params;
  const sn__node *node = sn__sole_producer(graph, transpose->in[0], NULL);
  for (int i = 0; i < LONGEST_RUN && is_reshape(graph, node); i++)
    node = sn__sole_producer(graph, node->in[0], NULL);
  if (!node || node->op->cls != &sn__attention_class || perm->count != RANK ||
      perm->axes[RANK - 1] != RANK - 1 || !sn__shape_equal(&node->out[0]->shape, &transpose->in[0]->shape))
    return NULL;
  call c = call_of(node);
  const sn__head_layout before = c.params.result;
  for (int role = 0; role < RANK; role++)
    for (int axis = 0; axis < RANK; axis++)
      if (perm->axes[axis] == before.axes[role]) c.params.result.axes[role] = axis;
  return submit(graph, &c);
}

/* The products and the softmax */

typedef struct mask {
  sn_tensor *x;
  const sn_tensor *scores; /* in the shape that it broadcasts to */
  double factor;           /* of what comes after it */
  struct sn__bool_mask rule;
} mask;

/* What lies between the two products, found from the second back. */
typedef struct pattern {
  const sn__node *product;
  mask masks[SN__ATTENTION_MASKS]; /* the last to apply comes first */
  int mask_count;
  double scale, softcap;
  const sn_tensor *of_rank_4; /* any of the scores that is */
  bool is_reshaped;
} pattern;

/* The node, if it is a bare product of two batches of matrices. */
static const sn__node *as_product(const sn__node *node) {
  if (!node || node->op->cls != &sn__matmul_class || node->out[0]->dtype != SN_F32) return NULL;
  const sn__matmul_params *params = node->op->params;
  const bool is_bare = !params->transpose_a && params->alpha == 1 && !params->activation.op &&
                       !node->in[SN__MATMUL_BIAS] && !node->in[SN__MATMUL_RESIDUAL] &&
                       !node->in[SN__MATMUL_SLOPE];
  return is_bare && node->in[0]->shape.rank > 2 && node->in[1]->shape.rank > 2 ? node : NULL;
}

/* Steps back over reshapes that keep each matrix, and over casts, which only round. */
static sn_tensor *same_scores(const sn__graph *graph, sn_tensor *x, pattern *p) {
  for (int i = 0; i < LONGEST_RUN; i++) {
    if (x->shape.rank == RANK) p->of_rank_4 = x;
    const sn__node *node = sn__sole_producer(graph, x, NULL);
    const bool reshapes = is_reshape(graph, node) && node->in[0]->shape.rank > 2 &&
                          from_end(node->in[0], 1) == from_end(x, 1) &&
                          from_end(node->in[0], 2) == from_end(x, 2);
    if (!reshapes && !is_float_cast(node)) break;
    p->is_reshaped |= reshapes;
    x = node->in[0];
  }
  return x;
}

/* A constant of one element, which may be infinite. */
static bool is_fill(sn_tensor *x, float *value) {
  const float *data = x->dtype == SN_F32 && x->count == 1 ? sn__constant_data(x) : NULL;
  if (data) *value = *data;
  return data != NULL;
}

/* If the node masks its input `side`, notes the mask. */
static bool match_mask(sn__node *node, int side, pattern *p) {
  if (p->mask_count == SN__ATTENTION_MASKS || p->softcap != 0 || side >= node->op->input_count ||
      !sn__shape_equal(&node->in[side]->shape, &node->out[0]->shape))
    return false;
  mask *m = &p->masks[p->mask_count++];
  *m = (mask){.scores = node->out[0], .factor = p->scale};
  if (sn__as_binary(node, SN_BINARY_ADD)) {
    m->x = node->in[!side];
    return fabs(p->scale) <= 1;
  }
  if (node->op->cls != &sn__where_class || side == 0 || !is_fill(node->in[3 - side], &m->rule.fill))
    return false;
  m->x = node->in[0];
  m->rule.true_hides = side == 2;
  m->rule.fill *= (float)p->scale;
  return true;
}

static bool match_scores(const sn__graph *graph, sn_tensor *x, pattern *p, int steps) {
  sn__node *node = sn__sole_producer(graph, same_scores(graph, x, p), NULL);
  if (!node || steps == LONGEST_RUN || !is_moderate(p->scale)) return false;
  p->product = as_product(node);
  if (p->product) return true;
  sn_tensor *unscaled = sn__match_scaling(node, &p->scale);
  if (unscaled) return match_scores(graph, unscaled, p, steps + 1);
  if (sn__as_unary(node, SN_UNARY_TANH) && p->softcap == 0) {
    p->softcap = p->scale; /* a * tanh(b * s) is the cap a on the score a * b * s */
    return match_scores(graph, node->in[0], p, steps + 1);
  }
  for (int side = 0; side < 3; side++) {
    pattern longer = *p;
    if (!match_mask(node, side, &longer) || !match_scores(graph, node->in[side], &longer, steps + 1))
      continue;
    *p = longer;
    return true;
  }
  return false;
}

/* The p of where(is_nan(p), 0, p), if nothing else reads p. */
static sn_tensor *match_nan_guard(const sn__graph *graph, const sn_tensor *x) {
  const sn__node *where = sn__sole_producer(graph, x, &sn__where_class);
  const sn__node *test = where ? sn__sole_producer(graph, where->in[0], &sn__unary_class) : NULL;
  float fill;
  if (!test || ((const sn__unary_params *)test->op->params)->op != SN_UNARY_IS_NAN ||
      test->in[0] != where->in[2] || !is_fill(where->in[1], &fill) || fill != 0 ||
      where->in[2]->shape.rank != x->shape.rank)
    return NULL;
  return sn__uses(graph, where->in[2]) == 2 ? where->in[2] : NULL;
}

/* The leading axes of all the scores, as a batch and heads. A reshape beside them shows where those meet. */
static sn_shape batch_and_heads(const sn__graph *graph, const pattern *p, const sn__node *weighting) {
  if (p->of_rank_4) return SN_SHAPE(p->of_rank_4->shape.dims[0], p->of_rank_4->shape.dims[1]);
  const sn_shape *scores = &weighting->in[0]->shape;
  const int64_t all = sn__shape_product(scores, 0, scores->rank - 2);
  sn_tensor *const operands[] = {weighting->in[1], p->product->in[0]};
  for (size_t i = 0; scores->rank == 3 && i < sizeof operands / sizeof operands[0]; i++) {
    const sn__node *node = sn__producer(graph, operands[i], NULL);
    const sn_shape *before = is_reshape(graph, node) ? &node->in[0]->shape : NULL;
    if (before && before->rank == RANK && before->dims[0] * before->dims[1] == all)
      return SN_SHAPE(before->dims[0], before->dims[1]);
  }
  return SN_SHAPE(scores->dims[0], all / scores->dims[0]);
}

/* Gives four axes to `x`, whose leading axes broadcast to those of `whole`; or returns NULL. Its heads must
 * be all or one, or with `groups`, each for some neighbours. */
static sn_tensor *with_four_axes(sn__graph *graph, sn_tensor *x, const sn_shape *whole,
                                 const sn_shape *leading, bool groups) {
  sn_shape shape = *whole;
  for (int axis = 0; axis < whole->rank; axis++) {
    const int own = axis - (whole->rank - x->shape.rank);
    shape.dims[axis] = own < 0 ? 1 : x->shape.dims[own];
  }
  const int end = whole->rank - 2;
  const int64_t rows = shape.dims[end], columns = shape.dims[end + 1],
                all = sn__shape_product(&shape, 0, end);
  if (all == sn_shape_count(*leading))
    return sn_reshape(&graph->scope, x, SN_SHAPE(leading->dims[0], leading->dims[1], rows, columns));
  int split = 0;
  while (split < end && sn__shape_product(whole, 0, split) < leading->dims[0]) split++;
  if (all > 1 && sn__shape_product(whole, 0, split) != leading->dims[0]) return NULL;
  const int64_t heads = sn__shape_product(&shape, split, end);
  int same = split;
  while (same < end && shape.dims[same] == whole->dims[same]) same++;
  if (heads > 1 && (groups ? sn__shape_product(&shape, same, end) > 1 : same < end)) return NULL;
  if (all > heads && all / heads < leading->dims[0]) {
    for (int axis = 0; axis < split; axis++) shape.dims[axis] = whole->dims[axis];
    x = sn_expand(&graph->scope, x, shape);
  }
  return sn_reshape(&graph->scope, x, SN_SHAPE(sn__shape_product(&shape, 0, split), heads, rows, columns));
}

/* For operands of other ranks than 4, or scores that are reshaped on their way. */
static bool regroup(sn__graph *graph, const pattern *p, const sn__node *weighting, call *c) {
  const sn_tensor *scores = p->product->out[0], *result = weighting->out[0];
  if (graph->has_open_sizes || !scores->count || !result->count || !c->in[Q]->count ||
      result->count / from_end(result, 1) != scores->count / from_end(scores, 1))
    return false;
  const sn_shape leading = batch_and_heads(graph, p, weighting);
  for (int input = Q; input <= V; input++) {
    c->in[input] = with_four_axes(graph, c->in[input], input == V ? &result->shape : &scores->shape, &leading,
                                  input != Q);
    if (!c->in[input]) return false;
  }
  for (int i = 0; i < p->mask_count; i++) {
    sn_tensor **x = &c->in[SN__ATTENTION_MASK + i];
    *x = with_four_axes(graph, *x, &p->masks[p->mask_count - 1 - i].scores->shape, &leading, false);
    if (!*x) return false;
  }
  return true;
}

static sn__head_layout layout_of_second(const sn__node *product, bool has_tokens_last) {
  const bool is_transposed = ((const sn__matmul_params *)product->op->params)->transpose_b;
  return has_tokens_last != is_transposed ? (sn__head_layout){.axes = {0, 1, 3, 2}} : sn__heads_first();
}

static call call_for(sn__graph *graph, const pattern *p, const sn__node *weighting) {
  call c = {.params = sn__plain_attention(sn__heads_first()),
            .in = {p->product->in[0], p->product->in[1], weighting->in[1]}};
  c.params.operands[K] = layout_of_second(p->product, true);
  c.params.operands[V] = layout_of_second(weighting, false);
  c.params.scale = p->scale;
  c.params.softcap = (float)p->softcap;
  for (int i = 0; i < p->mask_count; i++) {
    const mask *m = &p->masks[p->mask_count - 1 - i];
    const sn__node *expand = graph->has_open_sizes ? NULL : sn__producer(graph, m->x, &sn__expand_class);
    sn_tensor *x = expand ? expand->in[0] : m->x;
    if (x->dtype != SN_BOOL && m->factor != 1)
      x = sn_binary_scalar(&graph->scope, SN_BINARY_MUL, x, m->factor);
    c.in[SN__ATTENTION_MASK + i] = x;
    c.params.masks[i] = m->rule;
  }
  return c;
}

static sn_tensor *match_attention(sn__graph *graph, const sn__node *weighting) {
  pattern p = {.scale = 1};
  sn_tensor *weights = same_scores(graph, weighting->in[0], &p), *guarded = match_nan_guard(graph, weights);
  const sn__node *softmax = guarded ? sn__producer(graph, guarded, &sn__softmax_class)
                                    : sn__sole_producer(graph, weights, &sn__softmax_class);
  const sn__softmax_params *over = softmax ? softmax->op->params : NULL;
  if (!over || over->logarithm || (over->axis != -1 && over->axis != weights->shape.rank - 1) ||
      !match_scores(graph, softmax->in[0], &p, 0))
    return NULL;
  call c = call_for(graph, &p, weighting);
  if (graph->scope.failure) return NULL;
  c.params.zeroed = guarded ? SN__ZERO_NAN_ROWS : SN__ZERO_NO_ROWS;
  bool is_regular = !p.is_reshaped;
  for (int input = Q; input <= V; input++) is_regular &= c.in[input]->shape.rank == RANK;
  if ((!is_regular && !regroup(graph, &p, weighting, &c)) || !fold_operands(graph, &c)) return NULL;
  sn_tensor *result = submit(graph, &c);
  return result && weighting->out[0]->shape.rank != RANK
             ? sn_reshape(&graph->scope, result, weighting->out[0]->shape)
             : result;
}

static sn_tensor *rewritten(sn__graph *graph, sn__node *node) {
  const sn__op_class *cls = node->op->cls;
  if (as_product(node)) return match_attention(graph, node);
  if (cls == &sn__attention_class && node->op->output_count == 1) return with_folded_operands(graph, node);
  if (cls == &sn__transpose_class) return with_merged_heads(graph, node);
  return sn__as_binary(node, SN_BINARY_ADD) ? sn__match_rotation(graph, node) : NULL;
}

void sn__pass_attention(sn__graph *graph, sn__node *node) {
  sn__graph_replace(graph, node->out[0], rewritten(graph, node));
}
