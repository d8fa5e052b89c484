/* The first op chooses boxes for each image and class on its own, into [images, classes, limit]. The second
 * packs those rows together. */
#include "kernels/ops/select/ranking.h"
#include "kernels/ops/select/select.h"
#include "kernels/ops/select/tally.h"
#include "kernels/simd/select.h"

static bool plan_choose(sn__op *op) {
  const sn__suppression_params *p = op->params;
  const int64_t *dims = op->in[1].shape.dims;
  int64_t boxes = dims[2], limit = sn__max(0, sn__min(p->max_per_class, boxes));
  op->scratch_bytes = 2 * boxes * (int64_t)sizeof(sn__ranked) + limit * (int64_t)sizeof(sn__rectangle);
  /* Where every box is a candidate, sorting them costs far more than finding the few above a threshold. */
  double cycles_per_box = p->score_threshold > 0x1p-10F ? 1 : 40;
  return sn__op_output(op, SN__TALLY_CHOICES, SN_I64, SN_SHAPE(dims[0], dims[1], limit)) &&
         sn__tally_plan(op, limit ? dims[0] * dims[1] : 0, 100 + cycles_per_box * (double)boxes);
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

static sn__rectangle read_box(const float *values, sn_box_format format) {
  sn__rectangle box;
  for (int axis = 0; axis < 2; axis++) {
    float a = values[axis], b = values[2 + axis];
    box.low[axis] = format == SN_BOX_CENTER ? a - b / 2 : a < b ? a : b;
    box.high[axis] = format == SN_BOX_CENTER ? a + b / 2 : a < b ? b : a;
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

static int64_t choose_group(const sn__tile *tile, int64_t group) {
  const sn__op *op = tile->op;
  const sn__suppression_params *p = op->params;
  const sn__select_kernels *kernels = sn__select_kernels_for(op->isa);
  int64_t classes = op->in[1].shape.dims[1], boxes = op->in[1].shape.dims[2];
  int64_t limit = op->out[SN__TALLY_CHOICES].shape.dims[2];
  const float *corners = (const float *)tile->in[0] + group / classes * boxes * 4;
  int64_t *chosen = (int64_t *)tile->out[SN__TALLY_CHOICES] + group * limit;
  sn__ranked *items = tile->scratch;
  float *fields = (float *)(items + 2 * boxes);
  sn__rectangles kept = {
      {fields, fields + limit}, {fields + 2 * limit, fields + 3 * limit}, fields + 4 * limit};

  int64_t candidates = rank_boxes(items, op, (const float *)tile->in[1] + group * boxes, boxes);
  for (int64_t i = 0; i < candidates && kept.count < limit; i++) {
    sn__rectangle box = read_box(corners + 4 * items[i].index, p->box_format);
    if (kernels->overlaps(&kept, &box, p->iou_threshold)) continue;
    chosen[kept.count] = items[i].index;
    keep(&kept, &box);
  }
  return kept.count;
}

static void run_choose(const sn__tile *tile) {
  if (tile->stage)
    sn__tally_sum(tile);
  else
    for (int64_t group = tile->begin; group < tile->end; group++)
      sn__tally_set(tile, group, choose_group(tile, group));
}

static bool plan_write(sn__op *op) {
  int64_t total = *(const int64_t *)op->in[SN__TALLY_TOTAL].value,
          groups = op->in[SN__TALLY_STARTS].count - 1;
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

static const sn__op_class choose_class = {
    .name = "non_max_suppression.choose", .flags = SN__OP_WIDENS, .plan = plan_choose, .run = run_choose};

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
  if (p->box_format != SN_BOX_CORNERS && p->box_format != SN_BOX_CENTER)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a box format", (int)p->box_format);
  if (!(p->iou_threshold >= 0 && p->iou_threshold <= 1))
    return sn__reject(op, SN_ERROR_ARGUMENT, "the IoU threshold %g is not between 0 and 1", p->iou_threshold);
  return !isnan(p->score_threshold) || sn__reject(op, SN_ERROR_ARGUMENT, "the score threshold is NaN");
}

static bool expand(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  if (!check(op)) return false;
  outputs[0] = sn__tally_submit(op, scope, inputs, &choose_class, &write_class, op->params, op->params_size);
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
  sn__suppression_params params = {o.max_per_class ? o.max_per_class : INT64_MAX, iou_threshold,
                                   score_threshold, o.box_format};
  return sn__submit(scope, &sn__non_max_suppression_class, &params, sizeof params, SN__INPUTS(boxes, scores));
}
