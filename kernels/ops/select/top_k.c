/* A row streams past a list of the best so far, and only an element that beats the k-th of them joins it. A
 * short list stays sorted. A long one collects as many again, and is then sorted and cut, so a row takes
 * linear time.
 *
 * A row that would take too long is cut into parts. First each part finds its share of k. Between them they
 * then have k elements, so the worst of those is a bar that rules most of the row out. Then each part makes a
 * list of what reaches the bar, and rounds of merging halve the number of lists until one is left. */
#include "kernels/ops/select/ranking.h"
#include "kernels/ops/select/select.h"
#include "kernels/simd/select.h"

enum {
  MAX_SORTED_LIST = 32, /* in a longer one, an insertion moves too many items */
  MIN_CAPACITY = 256,   /* of a list that collects, since a radix sort has that many counters to clear */
  MAX_EXCHANGES = 256,  /* k times the length, up to which a scan without branches wins */
  BLOCK = 64            /* elements that become keys at a time */
};

enum {
  /* The longest part. Should every element join the list, as in a row that is in order, it takes
   * milliseconds. */
  MAX_PART = 1 << 18,
  MAX_PART_CYCLES = 800000, /* for elements in random order */
  MERGE_CYCLES = 8,         /* for each item */
  LEAST_BARRED = 4          /* a bar pays if the row has this many elements for each that is wanted */
};

/* The stages of a row in parts. The last is repeated. */
enum { SET_BAR, MAKE_LISTS, MERGE };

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
  bool full;     /* whether items[k - 1] is the k-th best of some of the row, which newcomers must beat */
  uint64_t bar;  /* the worst key that may join */
  float skipped; /* for f32: an element of this value or less, times the sign, need not be offered; or NaN */
} shortlist;

/* At the start of the workspace, for each part of each row. */
typedef struct part_note {
  sn__ranked bar; /* the worst of its share */
  int64_t listed;
} part_note;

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
  state->part_length = sn__even_size(state->length, state->part_length);
  state->parts = sn__ceil_div(state->length, state->part_length);
  state->kept = sn__min(k, state->part_length);
  state->capacity = sn__min(state->part_length, sn__max(2 * k, MIN_CAPACITY));
  op->scratch_bytes = 2 * state->capacity * (int64_t)sizeof(sn__ranked);
  const int64_t lists = state->rows * state->parts;
  sn__op_stage(op, lists, scan_cycles(op, state->part_length));
  if (state->parts == 1) return;

  while ((int64_t)1 << state->rounds < state->parts) state->rounds++;
  op->workspace_bytes =
      sn__size_mul(lists, (int64_t)sizeof(part_note) + 2 * state->kept * (int64_t)sizeof(sn__ranked));
  sn__op_stage(op, lists, scan_cycles(op, state->part_length));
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
  if (list->full ? key >= list->items[list->k - 1].key : key > list->bar) return;
  if (list->k <= MAX_SORTED_LIST) {
    if (!list->full) list->count++;
    sn__ranked_insert(list->items, list->count - 1, (sn__ranked){key, index});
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
    const float skipped = list->full ? sign * row[list->items[list->k - 1].index] : list->skipped;
    if (!isnan(skipped)) i += kernels->skip_up_to(row + i, length - i, sign, skipped);
    if (i < length) offer(list, sn__key_of_f32(row[i]) ^ flip, i);
  }
}

/* In a short row of floats, whether an element joins the list cannot be predicted, and it is cheaper to pass
 * every one down the whole list without a branch. Its index rides in the low half of its key, and settles
 * ties. */
static void scan_short(shortlist *list, const top_k_state *state, const float *row, int64_t length,
                       uint64_t flip) {
  uint64_t best[MAX_SORTED_LIST];
  const int64_t k = list->k;
  list->count = k;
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

static const void *element_at(const sn__tile *tile, int64_t row, int64_t index) {
  const top_k_state *state = tile->op->state;
  const int64_t at = row_start(state, row, state->length) + index * state->stride;
  return (const char *)tile->in[0] + at * (int64_t)sn_dtype_size(tile->op->in[0].dtype);
}

static int64_t length_of(const top_k_state *state, int64_t part) {
  return sn__min(state->part_length, state->length - part * state->part_length);
}

/* Lists the best `k` of one part in the scratch, with their indices in the part, and returns how many there
 * are. Only those count that are as good as the element `bar`, if there is one. */
static int64_t rank_part(const sn__tile *tile, int64_t row, int64_t part, int64_t k, const sn__ranked *bar) {
  const sn__op *op = tile->op;
  const top_k_state *state = op->state;
  const int64_t length = length_of(state, part);
  const void *x = element_at(tile, row, part * state->part_length);
  const uint64_t flip = ((const sn__top_k_params *)op->params)->smallest ? 0 : UINT64_MAX;
  const bool singles = op->in[0].dtype == SN_F32;
  shortlist list = {
      .items = tile->scratch, .k = sn__min(k, length), .bar = bar ? bar->key : UINT64_MAX, .skipped = NAN};
  list.capacity = sn__min(state->capacity, sn__max(2 * list.k, MIN_CAPACITY));
  if (bar && singles) {
    const float value = *(const float *)element_at(tile, row, bar->index) * (flip ? 1.0F : -1.0F);
    if (value > -INFINITY) list.skipped = nextafterf(value, -INFINITY);
  }
  if (singles && state->parts == 1 && list.k <= MAX_SORTED_LIST && list.k * length <= MAX_EXCHANGES)
    scan_short(&list, state, x, length, flip);
  else if (singles && state->stride == 1)
    scan_singles(&list, op, x, length, flip);
  else
    scan_any(&list, op, x, length, flip);
  const bool is_sorted = list.k <= MAX_SORTED_LIST || (list.full && list.count == list.k);
  if (!is_sorted) sn__ranked_sort(list.items, list.items + list.capacity, list.count);
  return sn__min(list.k, list.count);
}

/* Writes places [begin, end) of a row of the results, from the same places of its list. */
static void write_results(const sn__tile *tile, int64_t row, const sn__ranked *items, int64_t begin,
                          int64_t end) {
  const sn__op *op = tile->op;
  const top_k_state *state = op->state;
  const int64_t size = (int64_t)sn_dtype_size(op->in[0].dtype), stride = state->stride;
  const int64_t start = row_start(state, row, ((const sn__top_k_params *)op->params)->k);
  const char *x = element_at(tile, row, 0);
  for (int64_t i = begin; i < end; i++) {
    const int64_t at = start + i * stride;
    memcpy((char *)tile->out[0] + at * size, x + items[i].index * stride * size, (size_t)size);
    if (op->output_count > 1) ((int64_t *)tile->out[1])[at] = items[i].index;
  }
}

static int64_t wanted(const sn__tile *tile) {
  return ((const sn__top_k_params *)tile->op->params)->k;
}

static part_note *notes_of(const sn__tile *tile, int64_t row) {
  return (part_note *)tile->workspace + row * ((const top_k_state *)tile->op->state)->parts;
}

/* Where a stage leaves the list that starts with a part. Stages take turns with two areas, after the notes.
 */
static sn__ranked *list_at(const sn__tile *tile, int64_t stage, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  sn__ranked *areas = (sn__ranked *)notes_of(tile, state->rows);
  return areas + ((stage % 2 * state->rows + row) * state->parts + part) * state->kept;
}

/* For a short list a part's own k-th best is soon as good a bar, and saves reading the row twice. */
static bool has_bar(const sn__tile *tile) {
  return wanted(tile) > MAX_SORTED_LIST &&
         wanted(tile) <= ((const top_k_state *)tile->op->state)->length / LEAST_BARRED;
}

static void set_bar(const sn__tile *tile, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  if (!has_bar(tile)) return;
  const int64_t share = sn__ceil_div(sn__size_mul(wanted(tile), length_of(state, part)), state->length);
  const sn__ranked *items = tile->scratch;
  const int64_t count = rank_part(tile, row, part, share, NULL);
  const sn__ranked worst = items[count - 1];
  notes_of(tile, row)[part].bar = (sn__ranked){worst.key, part * state->part_length + worst.index};
}

static void make_list(const sn__tile *tile, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  part_note *notes = notes_of(tile, row);
  const sn__ranked *items = tile->scratch, *bar = has_bar(tile) ? &notes[0].bar : NULL;
  for (int64_t i = 1; bar && i < state->parts; i++)
    if (notes[i].bar.key > bar->key) bar = &notes[i].bar;
  notes[part].listed = rank_part(tile, row, part, state->kept, bar);
  sn__ranked *list = list_at(tile, MAKE_LISTS, row, part);
  for (int64_t i = 0; i < notes[part].listed; i++)
    list[i] = (sn__ranked){items[i].key, part * state->part_length + items[i].index};
}

/* The list that the stage before made of `parts` parts, from `part` on. It is empty past the row's end. */
static sn__ranked_list earlier_list(const sn__tile *tile, int64_t row, int64_t part, int64_t parts) {
  const top_k_state *state = tile->op->state;
  const part_note *notes = notes_of(tile, row);
  if (part >= state->parts) return (sn__ranked_list){0};
  int64_t count = 0;
  for (int64_t i = part; i < sn__min(part + parts, state->parts); i++) count += notes[i].listed;
  return (sn__ranked_list){.items = list_at(tile, tile->stage - 1, row, part),
                           .count = sn__min(wanted(tile), count)};
}

/* Each part makes the stretch of a merged list that lies in its own share of the workspace, if there is one.
 */
static void merge_part(const sn__tile *tile, int64_t row, int64_t part) {
  const top_k_state *state = tile->op->state;
  const int64_t half = (int64_t)1 << (tile->stage - MERGE), head = part - part % (2 * half);
  const sn__ranked_list first = earlier_list(tile, row, head, half);
  const sn__ranked_list second = earlier_list(tile, row, head + half, half);
  const int64_t count = sn__min(wanted(tile), first.count + second.count);
  const int64_t begin = (part - head) * state->kept, end = sn__min(begin + state->kept, count);
  if (begin >= end) return;
  sn__ranked *merged = list_at(tile, tile->stage, row, head);
  sn__ranked_merge(merged, first, second, begin, end);
  if (tile->stage == MERGE + state->rounds - 1) write_results(tile, row, merged, begin, end);
}

static void run(const sn__tile *tile) {
  const top_k_state *state = tile->op->state;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    if (state->parts == 1)
      write_results(tile, unit, tile->scratch, 0, rank_part(tile, unit, 0, state->kept, NULL));
    else if (tile->stage == SET_BAR)
      set_bar(tile, unit / state->parts, unit % state->parts);
    else if (tile->stage == MAKE_LISTS)
      make_list(tile, unit / state->parts, unit % state->parts);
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
    sn__top_k_params params = {.k = k, .axis = axis, .smallest = o.smallest};
    sn__submit_many(scope, &sn__top_k_class, &params, sizeof params, SN__INPUTS(x), results, indices ? 2 : 1);
  }
  if (indices) *indices = results[1];
  return results[0];
}
