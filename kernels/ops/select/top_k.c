/* A row streams past a list of the best so far, and only an element that beats the k-th of them joins it. A
 * short list stays sorted. A long one collects as many again, and is then sorted and cut, so a row takes
 * linear time.
 *
 * A row that would take too long is cut into parts, which each make such a list. Rounds of merging then halve
 * the number of lists until one is left. */
#include "kernels/ops/select/ranking.h"
#include "kernels/ops/select/select.h"
#include "kernels/simd/select.h"

enum { MAX_SORTED_LIST = 32, MIN_CAPACITY = 256, BLOCK = 64, MAX_EXCHANGES = 256 };

enum {
  /* The longest part. Should every element join the list, as in a row that is in order, it takes
     milliseconds. */
  MAX_PART = 1 << 18,
  MAX_PART_CYCLES = 800000,
  MERGE_CYCLES = 8 /* for each item */
};

typedef struct top_k_state {
  int64_t length, stride; /* of the axis */
  int64_t rows, parts, part_length;
  int64_t kept; /* the length of a whole part's list */
  int64_t capacity;
  int rounds; /* of merging */
} top_k_state;

/* The lowest keys are the best. */
typedef struct shortlist {
  sn__ranked *items;
  int64_t count, k, capacity;
  bool full; /* whether items[k - 1] is the k-th best of some of the row, which newcomers must beat */
} shortlist;

static double scan_cycles(const sn__op *op, int64_t length) {
  const top_k_state *state = op->state;
  const double k = (double)sn__max(1, sn__min(((const sn__top_k_params *)op->params)->k, length));
  const double per_element = op->in[0].dtype == SN_F32 && state->stride == 1 ? 0.2 : 3;
  return per_element * (double)length + 40 * k * log(2 + (double)length / k);
}

static void cut_rows(sn__op *op, top_k_state *state, int64_t k) {
  state->part_length = sn__min(state->length, MAX_PART);
  while (scan_cycles(op, state->part_length) > MAX_PART_CYCLES)
    state->part_length = sn__ceil_div(state->part_length, 2);
  state->parts = sn__ceil_div(state->length, state->part_length);
  state->kept = sn__min(k, state->part_length);
  state->capacity = sn__min(state->part_length, sn__max(2 * k, MIN_CAPACITY));
  op->scratch_bytes = 2 * state->capacity * (int64_t)sizeof(sn__ranked);
  const int64_t lists = state->rows * state->parts;
  sn__op_stage(op, lists, scan_cycles(op, state->part_length));
  if (state->parts == 1) return;

  while ((int64_t)1 << state->rounds < state->parts) state->rounds++;
  op->workspace_bytes = sn__size_mul(lists * state->kept, 2 * sizeof(sn__ranked));
  sn__op_stage(op, lists, MERGE_CYCLES * (double)state->kept);
  sn__op_repeat_stage(op, state->rounds);
}

static bool plan(sn__op *op) {
  const sn__top_k_params *p = op->params;
  const sn__operand *x = &op->in[0];
  top_k_state *state = op->state;
  int axis;
  if (!sn__op_expect_type(op, 0, "x", SN__NUMBERS) || !sn__op_axis(op, p->axis, x->shape.rank, &axis))
    return false;
  state->length = x->shape.dims[axis];
  if (p->k < 0 || p->k > state->length)
    return sn__reject(op, SN_ERROR_ARGUMENT, "k is %" PRId64 ", but axis %d has %" PRId64 " elements", p->k,
                      axis, state->length);
  sn_shape shape = x->shape;
  shape.dims[axis] = p->k;
  if (!sn__op_output(op, 0, x->given, shape) ||
      (op->output_count > 1 && !sn__op_output(op, 1, SN_I64, shape)))
    return false;

  state->stride = sn__shape_product(&shape, axis + 1, shape.rank);
  state->rows = sn__shape_product(&shape, 0, axis) * state->stride;
  if (op->out[0].count > 0) cut_rows(op, state, p->k);
  return true;
}

static inline void offer(shortlist *list, uint64_t key, int64_t index) {
  if (list->full && key >= list->items[list->k - 1].key) return;
  if (list->k <= MAX_SORTED_LIST) {
    sn__ranked_insert(list->items, list->count - list->full, (sn__ranked){key, index});
    list->count += !list->full;
    list->full = list->count == list->k;
    return;
  }
  list->items[list->count++] = (sn__ranked){key, index};
  if (list->count < list->capacity) return;
  sn__ranked_sort(list->items, list->items + list->capacity, list->count);
  list->count = list->k;
  list->full = true;
}

static void read_keys(uint64_t *keys, const void *x, sn_dtype dtype, int64_t stride, int64_t count) {
  uint64_t sign = sn__dtype_in(dtype, SN__SIGNED) ? (uint64_t)1 << 63 : 0;
  switch (dtype) {
#define READ(tag, name, type)                                                                     \
  case tag:                                                                                       \
    for (int64_t i = 0; i < count; i++) keys[i] = (uint64_t)((const type *)x)[i * stride] ^ sign; \
    break;
    SN__EACH_INTEGER(READ)
  case SN_F64:
    for (int64_t i = 0; i < count; i++) keys[i] = sn__key_of_f64(((const double *)x)[i * stride]);
    break;
  default:
    for (int64_t i = 0; i < count; i++) keys[i] = sn__key_of_f32(((const float *)x)[i * stride]);
    break;
  }
}

static void scan_any(shortlist *list, const sn__op *op, const char *row, int64_t length, uint64_t flip) {
  const top_k_state *state = op->state;
  sn_dtype dtype = op->in[0].dtype;
  int64_t step = state->stride * (int64_t)sn_dtype_size(dtype);
  for (int64_t start = 0; start < length; start += BLOCK) {
    uint64_t keys[BLOCK];
    int64_t count = sn__min(BLOCK, length - start);
    read_keys(keys, row + start * step, dtype, state->stride, count);
    for (int64_t i = 0; i < count; i++) offer(list, keys[i] ^ flip, start + i);
  }
}

/* Contiguous floats, most of which a vector comparison rules out. */
static void scan_singles(shortlist *list, const sn__op *op, const float *row, int64_t length, uint64_t flip) {
  const sn__select_kernels *kernels = sn__select_kernels_for(op->isa);
  float sign = flip ? 1 : -1;
  for (int64_t i = 0; i < length; i++) {
    if (list->full)
      i += kernels->skip_up_to(row + i, length - i, sign, sign * row[list->items[list->k - 1].index]);
    if (i < length) offer(list, sn__key_of_f32(row[i]) ^ flip, i);
  }
}

/* In a short row of floats, whether an element joins the list cannot be predicted, and it is cheaper to pass
 * every one down the whole list without a branch. Its index rides in the low half of its key, and settles
 * ties. */
static void scan_short(shortlist *list, const top_k_state *state, const float *row, int64_t length,
                       uint64_t flip) {
  uint64_t best[MAX_SORTED_LIST];
  int64_t k = list->count = list->k;
  for (int64_t j = 0; j < k; j++) best[j] = UINT64_MAX;
  for (int64_t i = 0; i < length; i++) {
    uint64_t item = (sn__key_of_f32(row[i * state->stride]) ^ flip) << 32 | (uint64_t)i;
    for (int64_t j = 0; j < k; j++) {
      uint64_t better = item < best[j] ? item : best[j];
      item ^= best[j] ^ better;
      best[j] = better;
    }
  }
  for (int64_t j = 0; j < k; j++) list->items[j].index = (uint32_t)best[j];
}

/* The start of a row of x, or of a result, whose axis has this length. */
static int64_t row_start(const top_k_state *state, int64_t row, int64_t length) {
  return row / state->stride * length * state->stride + row % state->stride;
}

/* Lists the best of one part in the scratch, with their indices in the part. Returns how many there are. */
static int64_t rank_part(const sn__tile *tile, int64_t row, int64_t begin) {
  const sn__op *op = tile->op;
  const top_k_state *state = op->state;
  const int64_t length = sn__min(state->part_length, state->length - begin);
  const int64_t size = (int64_t)sn_dtype_size(op->in[0].dtype);
  const char *x =
      (const char *)tile->in[0] + (row_start(state, row, state->length) + begin * state->stride) * size;
  const uint64_t flip = ((const sn__top_k_params *)op->params)->smallest ? 0 : UINT64_MAX;
  const bool singles = op->in[0].dtype == SN_F32;
  shortlist list = {.items = tile->scratch, .k = sn__min(state->kept, length), .capacity = state->capacity};
  if (singles && state->parts == 1 && list.k <= MAX_SORTED_LIST && list.k * length <= MAX_EXCHANGES)
    scan_short(&list, state, (const float *)x, length, flip);
  else if (singles && state->stride == 1)
    scan_singles(&list, op, (const float *)x, length, flip);
  else
    scan_any(&list, op, x, length, flip);
  const bool is_sorted = list.full && list.count == list.k;
  if (list.k > MAX_SORTED_LIST && !is_sorted)
    sn__ranked_sort(list.items, list.items + list.capacity, list.count);
  return list.k;
}

/* Writes places [begin, end) of a row of the results, from the same places of its list. */
static void write_results(const sn__tile *tile, int64_t row, const sn__ranked *items, int64_t begin,
                          int64_t end) {
  const sn__op *op = tile->op;
  const top_k_state *state = op->state;
  const int64_t size = (int64_t)sn_dtype_size(op->in[0].dtype), stride = state->stride;
  const int64_t start = row_start(state, row, ((const sn__top_k_params *)op->params)->k);
  const char *x = (const char *)tile->in[0] + row_start(state, row, state->length) * size;
  for (int64_t i = begin; i < end; i++) {
    const int64_t at = start + i * stride;
    memcpy((char *)tile->out[0] + at * size, x + items[i].index * stride * size, (size_t)size);
    if (op->output_count > 1) ((int64_t *)tile->out[1])[at] = items[i].index;
  }
}

/* Where a stage leaves the list that starts with a part. Stages take turns with the halves of the workspace.
 */
static sn__ranked *list_at(const sn__tile *tile, int64_t stage, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  return (sn__ranked *)tile->workspace +
         ((stage % 2 * state->rows + row) * state->parts + part) * state->kept;
}

/* The list that the stage before made of `parts` parts, from `part` on. It is empty past the row's end. */
static sn__ranked_list earlier_list(const sn__tile *tile, int64_t row, int64_t part, int64_t parts) {
  const top_k_state *state = tile->op->state;
  if (part >= state->parts) return (sn__ranked_list){0};
  const int64_t elements = sn__min(parts * state->part_length, state->length - part * state->part_length);
  return (sn__ranked_list){.items = list_at(tile, tile->stage - 1, row, part),
                           .count = sn__min(((const sn__top_k_params *)tile->op->params)->k, elements)};
}

/* Each part makes the stretch of a merged list that lies in its own share of the workspace, if there is one.
 */
static void merge_part(const sn__tile *tile, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  const int64_t half = (int64_t)1 << (tile->stage - 1), head = part - part % (2 * half);
  const sn__ranked_list first = earlier_list(tile, row, head, half),
                        second = earlier_list(tile, row, head + half, half);
  const int64_t count = sn__min(((const sn__top_k_params *)tile->op->params)->k, first.count + second.count);
  const int64_t begin = (part - head) * state->kept, end = sn__min(begin + state->kept, count);
  if (begin >= end) return;
  sn__ranked *merged = list_at(tile, tile->stage, row, head);
  sn__ranked_merge(merged, first, second, begin, end);
  if (tile->stage == state->rounds) write_results(tile, row, merged, begin, end);
}

static void scan_part(const sn__tile *tile, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  const int64_t begin = part * state->part_length, count = rank_part(tile, row, begin);
  const sn__ranked *items = tile->scratch;
  sn__ranked *list = list_at(tile, 0, row, part);
  for (int64_t i = 0; i < count; i++) list[i] = (sn__ranked){items[i].key, begin + items[i].index};
}

static void run(const sn__tile *tile) {
  const top_k_state *state = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (state->parts == 1)
      write_results(tile, unit, tile->scratch, 0, rank_part(tile, unit, 0));
    else if (tile->stage == 0)
      scan_part(tile, unit / state->parts, unit % state->parts);
    else
      merge_part(tile, unit / state->parts, unit % state->parts);
  }
}

const sn__op_class sn__top_k_class = {
    .name = "top_k", .flags = SN__OP_WIDENS, .state_size = sizeof(top_k_state), .plan = plan, .run = run};

sn_tensor *sn_top_k(sn_scope *scope, sn_tensor *x, int64_t k, int axis, sn_tensor **indices,
                    const sn_top_k_options *options) {
  sn_top_k_options o;
  sn_tensor *results[2] = {0};
  if (sn__scope_options(scope, "top_k", &o, sizeof o, options)) {
    sn__top_k_params params = {k, axis, o.smallest};
    sn__submit_many(scope, &sn__top_k_class, &params, sizeof params, SN__INPUTS(x), results, indices ? 2 : 1);
  }
  if (indices) *indices = results[1];
  return results[0];
}
