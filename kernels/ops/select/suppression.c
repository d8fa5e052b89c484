/* A group is one class of one image. The first op ranks the candidates in each part of each group. The
 * second, which is planned once their numbers are known, merges a group's parts as it chooses among them,
 * into [images, classes, limit]. The third packs those rows together.
 *
 * Choosing takes time quadratic in the candidates, and each choice depends on those before. So it goes in
 * rounds, between which more urgent work can run. */
#include "kernels/ops/select/ranking.h"
#include "kernels/ops/select/select.h"
#include "kernels/ops/select/tally.h"
#include "kernels/simd/select.h"

enum { BOXES, SCORES, ORDER, STARTS, CHOOSE_INPUTS };

/* Sorting so many boxes makes a tile of the longest usual length. */
enum { PART_BOXES = 16384 };

/* Work is counted in pairs of boxes, each of about a cycle. */
enum { ROUND_PAIRS = 1 << 20, PAIRS_PER_CANDIDATE = 20 };

/* The workspace has how many candidates of each part have been tried, then how many boxes each group has
 * kept, and then those boxes. */
typedef struct choice_plan {
  int64_t groups, parts, limit, rounds;
} choice_plan;

static int64_t parts_of(int64_t boxes) {
  return sn__ceil_div(boxes, PART_BOXES);
}

static bool plan_rank(sn__op *op) {
  const sn__suppression_params *p = op->params;
  const int64_t *dims = op->in[0].shape.dims;
  const int64_t boxes = p->max_per_class > 0 ? dims[2] : 0;
  const int64_t longest = sn__min(boxes, PART_BOXES);
  op->scratch_bytes = 2 * longest * (int64_t)sizeof(sn__ranked);
  /* Where every box is a candidate, sorting them costs far more than finding the few above a threshold. */
  const double cycles_per_box = p->score_threshold > 0x1p-10F ? 1 : 40;
  return sn__op_output(op, SN__TALLY_CHOICES, SN_I32, SN_SHAPE(dims[0], dims[1], boxes)) &&
         sn__tally_plan(op, dims[0] * dims[1] * parts_of(boxes), 100 + cycles_per_box * (double)longest, 1);
}

/* Lists the boxes whose scores are admitted, best first, and returns their number. */
static int64_t rank_boxes(sn__ranked *items, const sn__op *op, const float *scores, int64_t boxes) {
  const sn__select_kernels *kernels = sn__select_kernels_for(op->isa);
  const sn__suppression_params *p = op->params;
  int64_t count = 0;
  for (int64_t i = 0; i < boxes; i++) {
    if (p->score_threshold != -INFINITY && scores[i] <= p->score_threshold)
      i += kernels->skip_up_to(scores + i, boxes - i, 1, p->score_threshold);
    if (i < boxes && !isnan(scores[i])) items[count++] = (sn__ranked){~sn__key_of_f32(scores[i]), i};
  }
  sn__ranked_sort(items, items + boxes, count);
  return count;
}

static void run_rank(const sn__tile *tile) {
  if (tile->stage) {
    sn__tally_sum(tile);
    return;
  }
  const int64_t boxes = tile->op->in[0].shape.dims[2];
  sn__ranked *items = tile->scratch;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t first = unit % parts_of(boxes) * PART_BOXES, at = unit / parts_of(boxes) * boxes + first;
    const int64_t count =
        rank_boxes(items, tile->op, (const float *)tile->in[0] + at, sn__min(PART_BOXES, boxes - first));
    int32_t *order = (int32_t *)tile->out[SN__TALLY_CHOICES] + at;
    for (int64_t i = 0; i < count; i++) order[i] = (int32_t)(first + items[i].index);
    sn__tally_set(tile, unit, count);
  }
}

/* The most work that a group can take: each candidate meets every box that was kept before it. */
static double most_pairs(const choice_plan *c, int64_t candidates) {
  const double kept = (double)sn__min(candidates, c->limit);
  return (double)candidates * (kept + (double)(PAIRS_PER_CANDIDATE + c->parts)) - kept * kept / 2;
}

static bool plan_choose(sn__op *op) {
  const sn__suppression_params *p = op->params;
  const int64_t *dims = op->in[ORDER].shape.dims, *starts = op->in[STARTS].value;
  choice_plan *c = op->state;
  c->parts = parts_of(dims[2]);
  c->groups = c->parts ? dims[0] * dims[1] : 0;
  int64_t most = 0;
  for (int64_t group = 0; group < c->groups; group++)
    most = sn__max(most, starts[(group + 1) * c->parts] - starts[group * c->parts]);
  c->limit = sn__max(0, sn__min(p->max_per_class, most));
  c->rounds = 1 + (int64_t)(most_pairs(c, most) / ROUND_PAIRS);
  op->workspace_bytes =
      c->groups * ((c->parts + 1) * (int64_t)sizeof(int64_t) + c->limit * (int64_t)sizeof(sn__rectangle));
  const double usual_pairs = most_pairs(c, sn__ceil_div(starts[c->groups * c->parts], sn__max(1, c->groups)));
  return sn__op_output(op, SN__TALLY_CHOICES, SN_I64, SN_SHAPE(dims[0], dims[1], c->limit)) &&
         sn__tally_plan(op, c->groups, c->rounds > 1 ? ROUND_PAIRS : 20 + usual_pairs, c->rounds);
}

static sn__rectangle read_box(const float *values, sn_box_format format) {
  sn__rectangle box;
  for (int axis = 0; axis < 2; axis++) {
    float a = values[axis], b = values[2 + axis];
    if (format == SN_BOX_CENTER) {
      box.low[axis] = a - b / 2;
      box.high[axis] = a + b / 2;
    } else {
      box.low[axis] = a < b ? a : b;
      box.high[axis] = a < b ? b : a;
    }
  }
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

static void keep(sn__rectangles *kept, const sn__rectangle *box) {
  for (int axis = 0; axis < 2; axis++) {
    kept->low[axis][kept->count] = box->low[axis];
    kept->high[axis][kept->count] = box->high[axis];
  }
  kept->area[kept->count++] = box->area;
}

static sn__rectangles kept_boxes(const sn__tile *tile, int64_t group, int64_t count) {
  const choice_plan *c = tile->op->state;
  sn__rectangle *all = (sn__rectangle *)((int64_t *)tile->workspace + c->groups * (c->parts + 1));
  float *fields = (float *)(all + group * c->limit);
  return (sn__rectangles){.low = {fields, fields + c->limit},
                          .high = {fields + 2 * c->limit, fields + 3 * c->limit},
                          .area = fields + 4 * c->limit,
                          .count = count};
}

/* One group's candidates. */
typedef struct candidates {
  const float *scores;
  const int32_t *order;
  const int64_t *starts; /* of each part, whose differences are their counts */
  int64_t *tried;        /* in each part */
  int64_t parts;
} candidates;

/* Takes the best box that has not been tried, or returns -1. Of equal scores, the earlier part's wins. */
static int64_t take_best(const candidates *c) {
  int64_t best = -1;
  for (int64_t part = 0; part < c->parts; part++) {
    if (c->tried[part] == c->starts[part + 1] - c->starts[part]) continue;
    const int64_t box = c->order[part * PART_BOXES + c->tried[part]];
    if (best < 0 || c->scores[box] > c->scores[best]) best = box;
  }
  if (best >= 0) c->tried[best / PART_BOXES]++;
  return best;
}

/* Does one round's work for a group. */
static void choose_some(const sn__tile *tile, int64_t group) {
  const sn__op *op = tile->op;
  const sn__suppression_params *p = op->params;
  const choice_plan *c = op->state;
  const sn__select_kernels *kernels = sn__select_kernels_for(op->isa);
  const int64_t classes = op->in[ORDER].shape.dims[1], boxes = op->in[ORDER].shape.dims[2];
  const float *corners = (const float *)tile->in[BOXES] + group / classes * boxes * 4;
  const candidates left = {.scores = (const float *)tile->in[SCORES] + group * boxes,
                           .order = (const int32_t *)tile->in[ORDER] + group * boxes,
                           .starts = (const int64_t *)tile->in[STARTS] + group * c->parts,
                           .tried = (int64_t *)tile->workspace + group * c->parts,
                           .parts = c->parts};
  int64_t *chosen = (int64_t *)tile->out[SN__TALLY_CHOICES] + group * c->limit;
  int64_t *kept_count = (int64_t *)tile->workspace + c->groups * c->parts + group;
  if (tile->stage == 0) memset(left.tried, 0, (size_t)c->parts * sizeof *left.tried);
  sn__rectangles kept = kept_boxes(tile, group, tile->stage ? *kept_count : 0);

  for (int64_t pairs = 0; pairs < ROUND_PAIRS && kept.count < c->limit;) {
    const int64_t index = take_best(&left);
    if (index < 0) break;
    const sn__rectangle box = read_box(corners + 4 * index, p->box_format);
    pairs += kept.count + PAIRS_PER_CANDIDATE + c->parts;
    if (kernels->overlaps(&kept, &box, p->iou_threshold)) continue;
    chosen[kept.count] = index;
    keep(&kept, &box);
  }
  *kept_count = kept.count;
  sn__tally_set(tile, group, kept.count);
}

static void run_choose(const sn__tile *tile) {
  const choice_plan *c = tile->op->state;
  if (tile->stage == c->rounds)
    sn__tally_sum(tile);
  else
    for (int64_t group = tile->begin; group < tile->end; group++) choose_some(tile, group);
}

static bool plan_write(sn__op *op) {
  const int64_t total = *(const int64_t *)op->in[SN__TALLY_TOTAL].value;
  const int64_t groups = op->in[SN__TALLY_STARTS].count - 1;
  sn__op_stage(op, groups, 10 + 3 * (double)total / (double)sn__max(1, groups));
  return sn__op_output(op, 0, SN_I64, SN_SHAPE(total, 3));
}

static void run_write(const sn__tile *tile) {
  const int64_t *dims = tile->op->in[SN__TALLY_CHOICES].shape.dims, *starts = tile->in[SN__TALLY_STARTS];
  for (int64_t group = tile->begin; group < tile->end; group++) {
    const int64_t *chosen = (const int64_t *)tile->in[SN__TALLY_CHOICES] + group * dims[2];
    int64_t *y = (int64_t *)tile->out[0] + 3 * starts[group];
    for (int64_t i = 0; i < starts[group + 1] - starts[group]; i++, y += 3) {
      y[0] = group / dims[1];
      y[1] = group % dims[1];
      y[2] = chosen[i];
    }
  }
}

static const sn__op_class rank_class = {
    .name = "non_max_suppression.rank", .flags = SN__OP_WIDENS, .plan = plan_rank, .run = run_rank};

static const sn__op_class choose_class = {.name = "non_max_suppression.choose",
                                          .flags = SN__OP_WIDENS,
                                          .value_inputs = SN__BIT(STARTS),
                                          .state_size = sizeof(choice_plan),
                                          .plan = plan_choose,
                                          .run = run_choose};

static const sn__op_class write_class = {.name = "non_max_suppression.write",
                                         .value_inputs = SN__BIT(SN__TALLY_TOTAL),
                                         .plan = plan_write,
                                         .run = run_write};

static bool check(sn__op *op) {
  const sn__suppression_params *p = op->params;
  const sn_shape *boxes = &op->in[0].shape, *scores = &op->in[1].shape;
  if (!sn__op_expect_type(op, 0, "boxes", SN__SINGLES) || !sn__op_expect_type(op, 1, "scores", SN__SINGLES))
    return false;
  if (boxes->rank != 3 || boxes->dims[2] != 4)
    return sn__reject(op, SN_ERROR_SHAPE, "boxes is %s, but should be images x boxes x 4",
                      sn__shape_text(boxes).text);
  if (scores->rank != 3 || scores->dims[0] != boxes->dims[0] || scores->dims[2] != boxes->dims[1])
    return sn__reject(op, SN_ERROR_SHAPE, "scores is %s, but should be %" PRId64 " x classes x %" PRId64,
                      sn__shape_text(scores).text, boxes->dims[0], boxes->dims[1]);
  if (boxes->dims[1] > INT32_MAX)
    return sn__reject(op, SN_ERROR_LIMIT, "%" PRId64 " boxes in an image are too many", boxes->dims[1]);
  if (p->box_format != SN_BOX_CORNERS && p->box_format != SN_BOX_CENTER)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a box format", (int)p->box_format);
  if (!(p->iou_threshold >= 0 && p->iou_threshold <= 1))
    return sn__reject(op, SN_ERROR_ARGUMENT, "the IoU threshold %g is not between 0 and 1", p->iou_threshold);
  return !isnan(p->score_threshold) || sn__reject(op, SN_ERROR_ARGUMENT, "the score threshold is NaN");
}

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  sn_tensor *ranks[SN__TALLY_RESULTS], *choices[SN__TALLY_RESULTS];
  if (!check(op) || !sn__submit_many(scope, &rank_class, op->params, op->params_size,
                                     SN__INPUTS(inputs[SCORES]), ranks, SN__TALLY_RESULTS))
    return false;
  sn_tensor *in[CHOOSE_INPUTS] = {[BOXES] = inputs[BOXES],
                                  [SCORES] = inputs[SCORES],
                                  [ORDER] = ranks[SN__TALLY_CHOICES],
                                  [STARTS] = ranks[SN__TALLY_STARTS]};
  if (!sn__submit_many(scope, &choose_class, op->params, op->params_size, in, CHOOSE_INPUTS, choices,
                       SN__TALLY_RESULTS))
    return false;
  outputs[0] = sn__submit(scope, &write_class, NULL, 0, choices, SN__TALLY_RESULTS);
  return outputs[0];
}

const sn__op_class sn__non_max_suppression_class = {.name = "non_max_suppression", .expand = expand};

sn_tensor *sn_non_max_suppression(sn_scope *scope, sn_tensor *boxes, sn_tensor *scores, float iou_threshold,
                                  float score_threshold, const sn_non_max_suppression_options *options) {
  sn_non_max_suppression_options o;
  if (!sn__scope_options(scope, "non_max_suppression", &o, sizeof o, options)) return NULL;
  if (o.max_per_class < 0)
    return sn__scope_reject(scope, SN_ERROR_ARGUMENT,
                            "non_max_suppression: max_per_class is negative: %" PRId64, o.max_per_class);
  sn__suppression_params params = {.max_per_class = o.max_per_class ? o.max_per_class : INT64_MAX,
                                   .iou_threshold = iou_threshold,
                                   .score_threshold = score_threshold,
                                   .box_format = o.box_format};
  return sn__submit(scope, &sn__non_max_suppression_class, &params, sizeof params, SN__INPUTS(boxes, scores));
}
