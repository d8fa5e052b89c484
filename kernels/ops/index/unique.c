/* The distinct slices of a tensor. One op sorts them and marks where each run of equal ones starts, and the
 * rest is gathers and running sums.
 *
 * The sort is a stable merge sort, with a stage for each doubling. A unit writes one block of a stage's
 * result, and finds by bisection where in the two runs that block begins, so no tile is long. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/index/index.h"
#include "kernels/ops/select/ranking.h"

#include <sennet/sennet.h>

enum {
  KEY_BLOCK = 1024,      /* elements, which are converted on the stack */
  MERGE_ELEMENTS = 8192, /* in a unit: enough to repay its bisection */
  STEP_CYCLES = 16       /* to merge one row, with a branch that cannot be predicted */
};
enum { KEY_STAGE, FIRST_RUNS_STAGE, FIRST_MERGE_STAGE };
enum { ORDER, STARTS };

typedef struct sort_plan {
  int64_t rows, width, block;
  int merges;
} sort_plan;

/* The workspace: a key for each element, and two lists of rows, each with the key of its first element. */
typedef struct sorting {
  int64_t rows, width;
  const uint64_t *keys;
  sn__ranked *from, *to;
} sorting;

static bool plan_sort(sn__op *op) {
  const sn__operand *x = &op->in[0];
  sort_plan *s = op->state;
  *s = (sort_plan){.rows = x->shape.dims[0], .width = sn__shape_product(&x->shape, 1, x->shape.rank)};
  s->block = sn__ceil_div(MERGE_ELEMENTS, sn__max(s->width, 1));
  while (((int64_t)1 << s->merges) < s->rows) s->merges++;
  op->workspace_bytes = x->count * (int64_t)sizeof(uint64_t) + 2 * s->rows * (int64_t)sizeof(sn__ranked);
  sn__op_stage(op, sn__ceil_div(x->count, KEY_BLOCK), 3 * (double)sn__min(x->count, KEY_BLOCK));
  sn__op_stage(op, sn__ceil_div(s->rows, s->block),
               (double)sn__min(s->rows, s->block) * (STEP_CYCLES + (double)s->width));
  sn__op_repeat_stage(op, s->merges + 2);
  return sn__op_output(op, ORDER, SN_I64, SN_SHAPE(s->rows)) &&
         sn__op_output(op, STARTS, SN_BOOL, SN_SHAPE(s->rows));
}

static void make_keys(const sn__tile *tile, int64_t first) {
  const sn__operand *x = &tile->op->in[0];
  const void *elements = (const char *)tile->in[0] + (size_t)first * sn_dtype_size(x->dtype);
  uint64_t *keys = (uint64_t *)tile->workspace + first;
  int64_t count = sn__min(KEY_BLOCK, x->count - first);
  if (sn__dtype_in(x->dtype, SN__FLOATS)) {
    double values[KEY_BLOCK];
    sn__convert(tile->op->isa, values, SN_F64, elements, x->dtype, count);
    for (int64_t i = 0; i < count; i++) keys[i] = sn__key_of_f64(values[i]);
    return;
  }
  sn__convert(tile->op->isa, keys, SN_U64, elements, x->dtype, count);
  for (int64_t i = 0; i < count && sn__dtype_in(x->dtype, SN__SIGNED); i++) keys[i] ^= (uint64_t)1 << 63;
}

static inline bool precedes(const sorting *s, sn__ranked a, sn__ranked b) {
  if (s->width <= 1 || a.key != b.key) return a.key < b.key;
  const uint64_t *left = s->keys + a.index * s->width, *right = s->keys + b.index * s->width;
  for (int64_t i = 1; i < s->width; i++)
    if (left[i] != right[i]) return left[i] < right[i];
  return false;
}

/* Writes places [first, end) of the merge of the two runs that start at `base`. */
static void merge(const sorting *s, int64_t base, int64_t run, int64_t first, int64_t end) {
  int64_t middle = sn__min(base + run, s->rows), limit = sn__min(middle + run, s->rows);
  /* The places before `first` hold the first run up to `left`, and the second up to `ends - left`. */
  int64_t ends = first + middle, left = sn__max(base, ends - limit), highest = sn__min(first, middle);
  while (left < highest) {
    int64_t probe = left + (highest - left) / 2;
    if (precedes(s, s->from[ends - probe - 1], s->from[probe]))
      highest = probe;
    else
      left = probe + 1;
  }
  for (int64_t at = first, right = ends - left; at < end; at++) {
    bool takes_right = left == middle || (right < limit && precedes(s, s->from[right], s->from[left]));
    s->to[at] = s->from[takes_right ? right : left];
    right += takes_right;
    left += !takes_right;
  }
}

static void run_sort(const sn__tile *tile) {
  const sort_plan *p = tile->op->state;
  if (tile->stage == KEY_STAGE) {
    for (int64_t unit = tile->begin; unit < tile->end; unit++) make_keys(tile, unit * KEY_BLOCK);
    return;
  }
  sn__ranked *lists = (sn__ranked *)((uint64_t *)tile->workspace + p->rows * p->width);
  int64_t side = tile->stage % 2, first = tile->begin * p->block;
  int64_t end = sn__min(tile->end * p->block, p->rows);
  const sorting s = {.rows = p->rows,
                     .width = p->width,
                     .keys = tile->workspace,
                     .from = lists + side * p->rows,
                     .to = lists + !side * p->rows};
  if (tile->stage == FIRST_RUNS_STAGE) {
    for (int64_t i = first; i < end; i++) s.to[i] = (sn__ranked){s.width ? s.keys[i * s.width] : 0, i};
  } else if (tile->stage < FIRST_MERGE_STAGE + p->merges) {
    int64_t run = (int64_t)1 << (tile->stage - FIRST_MERGE_STAGE);
    for (int64_t base = first - first % (2 * run); base < end; base += 2 * run)
      merge(&s, base, run, sn__max(base, first), sn__min(base + 2 * run, end));
  } else {
    for (int64_t i = first; i < end; i++) {
      ((int64_t *)tile->out[ORDER])[i] = s.from[i].index;
      ((bool *)tile->out[STARTS])[i] = i == 0 || precedes(&s, s.from[i - 1], s.from[i]);
    }
  }
}

static const sn__op_class sort_class = {
    .name = "unique.sort", .state_size = sizeof(sort_plan), .plan = plan_sort, .run = run_sort};

typedef struct unique_params {
  int axis, unsorted;
} unique_params;

enum { VALUES, FIRSTS, INVERSE, COUNTS, RESULTS };

static sn_tensor *places_of(sn_scope *s, sn_tensor *marks) {
  return sn_squeeze(s, sn_non_zero(s, marks), SN_AXES(0));
}

/* For each place, the number of the last mark that is not after it. */
static sn_tensor *numbers_of(sn_scope *s, sn_tensor *marks) {
  return sn_binary_scalar(s, SN_BINARY_SUB, sn_cumsum(s, sn_cast(s, marks, SN_I64), 0, NULL), 1);
}

static sn_tensor *in_source_order(sn_scope *s, sn_tensor *sorted, sn_tensor *order) {
  return sn_scatter_elements(s, sorted, order, sorted, 0, SN_SCATTER_SET);
}

/* Makes all the results but the values, which depend on the axis. */
static void describe_runs(sn_scope *s, sn_tensor *const *sorted, int64_t rows, bool unsorted,
                          sn_tensor **out) {
  sn_tensor *heads = places_of(s, sorted[STARTS]);
  sn_tensor *tails[] = {sn_slice(s, heads, 0, 1, INT64_MAX),
                        sn_fill(s, SN_I64, SN_SHAPE(rows > 0), (double)rows)};
  out[FIRSTS] = sn_gather(s, sorted[ORDER], heads, 0);
  out[INVERSE] = in_source_order(s, numbers_of(s, sorted[STARTS]), sorted[ORDER]);
  out[COUNTS] = sn_sub(s, sn_concat(s, tails, 2, 0), heads);
  if (!unsorted) return;
  sn_tensor *is_first = in_source_order(s, sorted[STARTS], sorted[ORDER]), *firsts = places_of(s, is_first);
  out[COUNTS] = sn_gather(s, out[COUNTS], sn_gather(s, out[INVERSE], firsts, 0), 0);
  out[INVERSE] = sn_gather(s, sn_gather(s, numbers_of(s, is_first), out[FIRSTS], 0), out[INVERSE], 0);
  out[FIRSTS] = firsts;
}

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  const unique_params *p = op->params;
  const sn_shape *x = &op->in[0].shape;
  int axis;
  if (!sn__op_axis(op, p->axis, x->rank, &axis)) return false;
  sn_axes axis_first = {x->rank, {axis}};
  for (int i = 1; i < x->rank; i++) axis_first.axes[i] = i <= axis ? i - 1 : i;
  sn_tensor *rows = axis ? sn_transpose(scope, inputs[0], axis_first) : inputs[0], *sorted[2];
  if (!sn__submit_many(scope, &sort_class, NULL, 0, SN__INPUTS(rows), sorted, 2)) return false;
  describe_runs(scope, sorted, x->dims[axis], p->unsorted, outputs);
  outputs[VALUES] = sn_gather(scope, inputs[0], outputs[FIRSTS], axis);
  return outputs[VALUES];
}

static const sn__op_class unique_class = {.name = "unique", .expand = expand};

sn_tensor *sn_unique(sn_scope *scope, sn_tensor *x, int axis, sn_tensor **firsts, sn_tensor **inverse,
                     sn_tensor **counts, const sn_unique_options *options) {
  sn_unique_options o;
  sn_tensor *results[RESULTS] = {0};
  if (sn__scope_options(scope, "unique", &o, sizeof o, options)) {
    unique_params p = {axis, o.unsorted};
    sn__submit_many(scope, &unique_class, &p, sizeof p, SN__INPUTS(x), results, RESULTS);
  }
  if (firsts) *firsts = results[FIRSTS];
  if (inverse) *inverse = results[INVERSE];
  if (counts) *counts = results[COUNTS];
  return results[VALUES];
}
