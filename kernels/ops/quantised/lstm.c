/* A unit is a direction, a group of the batch and a part of the hidden units. A stage is one step if there
 * are several parts, since each needs all of h, and otherwise a span of steps. A step reads h from the result
 * of the one before, and keeps c in the last c. */
#include "kernels/ops/quantised/lstm.h"

#include "kernels/ops/quantised/matrix.h"
#include "kernels/ops/quantised/quantise.h"

#include <string.h>

enum { GATES = 4, EVERY_H = 0, LAST_H = 1, LAST_C = 2, MOST_ROWS = 24, LINE = 16 /* floats */ };

/* In cycles: the longest that a unit should run, what it costs threads to meet between stages, and the
 * shortest share of a step that pays for that. */
enum { LONGEST_UNIT = 500000, MEETING = 4000, SHORTEST_PART = 5500 };

typedef struct layer {
  sn__code_matrices r;
  int64_t directions, steps, batch, hidden;
  int64_t group_rows, groups, part_size, parts, span;
  bool scales_by_column;
  int64_t gates_at, codes_at, staged_at; /* in scratch, in bytes, after the sums */
} layer;

/* Planning */

static bool expect(sn__op *op, int index, const char *name, sn__dtypes types, sn_shape shape) {
  const sn__operand *operand = &op->in[index];
  if (!sn__op_expect_type(op, index, name, types)) return false;
  if (!operand->dtype || sn__shape_equal(&operand->shape, &shape)) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s should be %s, and is %s", name, sn__shape_text(&shape).text,
                    sn__shape_text(&operand->shape).text);
}

static bool check_shapes(sn__op *op, layer *l) {
  const sn_shape *projected = &op->in[SN__QUANTISED_LSTM_PROJECTED].shape;
  const sn__operand *r = &op->in[SN__QUANTISED_LSTM_R];
  if (projected->rank != 4 || r->shape.rank != 3)
    return sn__reject(op, SN_ERROR_SHAPE, "W and R should have 3 axes");
  l->directions = *(const sn_direction *)op->params == SN_DIRECTION_BOTH ? 2 : 1;
  l->steps = projected->dims[1];
  l->batch = projected->dims[2];
  l->hidden = r->shape.dims[1];
  l->scales_by_column = op->in[SN__QUANTISED_LSTM_SCALE].shape.rank == 2;
  const int64_t gates = GATES * l->hidden;
  const sn_shape state = SN_SHAPE(l->directions, l->batch, l->hidden);
  const sn_shape scales = l->scales_by_column ? SN_SHAPE(l->directions, gates) : SN_SHAPE(l->directions);
  return expect(op, SN__QUANTISED_LSTM_R, "R", SN__TYPE(SN_U8) | SN__TYPE(SN_I8),
                SN_SHAPE(l->directions, l->hidden, gates)) &&
         expect(op, SN__QUANTISED_LSTM_PROJECTED, "x * W", SN__SINGLES,
                SN_SHAPE(l->directions, l->steps, l->batch, gates)) &&
         expect(op, SN__QUANTISED_LSTM_SCALE, "R's scale", SN__SINGLES, scales) &&
         expect(op, SN__QUANTISED_LSTM_ZERO, "R's zero point", SN__TYPE(r->dtype), scales) &&
         expect(op, SN__QUANTISED_LSTM_H, "the initial h", SN__SINGLES, state) &&
         expect(op, SN__QUANTISED_LSTM_C, "the initial c", SN__SINGLES, state) &&
         sn__op_output(op, EVERY_H, SN_F32, SN_SHAPE(l->steps, l->directions, l->batch, l->hidden)) &&
         sn__op_output(op, LAST_H, SN_F32, state) && sn__op_output(op, LAST_C, SN_F32, state);
}

/* None of these choices changes a bit of the result. */
static void cut(sn__op *op, layer *l) {
  const int64_t threads = sn__ceil_div(op->threads, l->directions);
  l->group_rows = sn__min(sn__ceil_div(l->batch, threads), MOST_ROWS);
  l->groups = sn__ceil_div(l->batch, l->group_rows);
  const double whole = sn__code_product_cycles(&l->r, l->group_rows - 1, GATES * l->hidden);
  /* A part's columns of every gate must start a strip. */
  int64_t parts = sn__max(sn__min(threads / l->groups, (int64_t)(whole / SHORTEST_PART)),
                          (int64_t)(whole / LONGEST_UNIT));
  if (l->hidden % SN__STRIP || parts < 1) parts = 1;
  l->part_size = sn__min(l->hidden, sn__round_up(sn__ceil_div(l->hidden, parts), SN__STRIP));
  l->parts = sn__ceil_div(l->hidden, l->part_size);
  const int64_t steps = sn__max(l->steps, 1);
  l->span = l->parts > 1 ? 1 : sn__min(steps, sn__max((int64_t)(LONGEST_UNIT / whole), 1));
  sn__op_stage(op, l->directions * l->groups * l->parts,
               l->parts > 1 ? whole / (double)l->parts + MEETING : whole * (double)l->span);
  sn__op_repeat_stage(op, sn__ceil_div(steps, l->span));
}

static bool plan(sn__op *op) {
  layer *l = op->state;
  if (!check_shapes(op, l)) return false;
  if (!l->batch || !l->hidden) return true;
  if (!sn__pack_code_matrices(op, SN__QUANTISED_LSTM_R, l->hidden, GATES * l->hidden, false, &l->r))
    return false;
  cut(op, l);
  l->gates_at = l->group_rows * SN__STRIP * (int64_t)sizeof(int32_t);
  l->codes_at = l->gates_at + l->group_rows * GATES * l->hidden * (int64_t)sizeof(float);
  l->staged_at = sn__round_up(l->codes_at + l->group_rows * l->hidden, 64);
  op->scratch_bytes = l->staged_at + sn__code_rows_bytes(&l->r, l->group_rows);
  op->flops = 2 * (double)op->out[EVERY_H].count * GATES * (double)l->hidden;
  return true;
}

/* Running */

typedef struct unit {
  int64_t direction, row, rows;
  int64_t begin, end; /* its hidden units */
  sn__code_rows h;
  int32_t offsets[MOST_ROWS], sums[MOST_ROWS];
  float scales[MOST_ROWS];
} unit;

static int64_t time_of(const sn__op *op, const unit *u, int64_t step) {
  const bool reversed = u->direction || *(const sn_direction *)op->params == SN_DIRECTION_REVERSE;
  return reversed ? ((const layer *)op->state)->steps - 1 - step : step;
}

/* The unit's first row in an initial or a last state. */
static int64_t state_offset(const layer *l, const unit *u) {
  return (u->direction * l->batch + u->row) * l->hidden;
}

static float *result_of(const sn__tile *tile, const unit *u, int64_t step) {
  const layer *l = tile->op->state;
  return (float *)tile->out[EVERY_H] + time_of(tile->op, u, step) * l->directions * l->batch * l->hidden +
         state_offset(l, u);
}

/* The unit's rows of h before a step. NULL stands for zeros. */
static const float *state_before(const sn__tile *tile, const unit *u, int64_t step) {
  const float *initial = tile->in[SN__QUANTISED_LSTM_H];
  return step ? result_of(tile, u, step - 1) : initial ? initial + state_offset(tile->op->state, u) : NULL;
}

/* Copies the unit's part of some rows, or zeros for NULL, to a last state. */
static void keep(const sn__tile *tile, const unit *u, int result, const float *rows) {
  const layer *l = tile->op->state;
  float *to = (float *)tile->out[result] + state_offset(l, u);
  const size_t bytes = (size_t)(u->end - u->begin) * sizeof(float);
  for (int64_t at = u->begin; at < u->rows * l->hidden; at += l->hidden) {
    if (rows)
      memcpy(to + at, rows + at, bytes);
    else
      memset(to + at, 0, bytes);
  }
}

static void quantise_state(const sn__tile *tile, unit *u, const float *h, bool needs_sums) {
  const layer *l = tile->op->state;
  const sn__code_kernels *kernels = sn__code_kernels_for(tile->op->isa);
  uint8_t *codes = (uint8_t *)tile->scratch + l->codes_at;
  u->h = (sn__code_rows){.codes = codes, .rows = u->rows, .scratch = (char *)tile->scratch + l->staged_at};
  for (int64_t i = 0; i < u->rows; i++, codes += l->hidden) {
    float zero;
    sn__cover_range(h ? kernels->range(h + i * l->hidden, l->hidden) : (sn__range){0}, &u->scales[i], &zero);
    const sn__coding coding = {.scales = &u->scales[i], .zeros = &zero, .dtype = SN_U8, .high = UINT8_MAX};
    if (h)
      kernels->quantise(codes, h + i * l->hidden, l->hidden, &coding);
    else
      memset(codes, 0, (size_t)l->hidden);
    u->offsets[i] = sn__panels_kernels(&l->r.panels)->a_shift - (int32_t)zero;
    if (needs_sums)
      u->sums[i] = (int32_t)(kernels->sum(codes, l->hidden, false) - (uint32_t)zero * (uint32_t)l->hidden);
  }
}

/* Writes h * R + the projection, for the unit's hidden units of every gate. */
static void compute_gates(const sn__tile *tile, unit *u, int64_t step, float *gates) {
  const layer *l = tile->op->state;
  const int64_t width = GATES * l->hidden, by_column = l->scales_by_column;
  const int64_t first_scale = u->direction * (by_column ? width : 1);
  const uint8_t *zeros = (const uint8_t *)tile->in[SN__QUANTISED_LSTM_ZERO] + first_scale;
  const float *projected =
      (const float *)tile->in[SN__QUANTISED_LSTM_PROJECTED] +
      ((u->direction * l->steps + time_of(tile->op, u, step)) * l->batch + u->row) * width;
  const char *r = (const char *)tile->in[SN__QUANTISED_LSTM_R] + u->direction * l->r.bytes;
  const bool has_offsets = sn__has_column_offsets(&l->r, zeros, by_column, width);
  quantise_state(tile, u, state_before(tile, u, step), has_offsets);
  int32_t column_sums[SN__STRIP], column_offsets[SN__STRIP];
  sn__rescaling task = {.rows = u->rows,
                        .sums = tile->scratch,
                        .sums_stride = SN__STRIP,
                        .row_offsets = u->offsets,
                        .column_sums = column_sums,
                        .row_sums = u->sums,
                        .column_offsets = has_offsets ? column_offsets : NULL,
                        .row_scales = u->scales,
                        .one_column_scale = !by_column,
                        .residual_stride = width,
                        .c_stride = width};
  /* A unit that has all the hidden units takes the gates as one run of columns. */
  const int64_t runs = l->parts > 1 ? GATES : 1, length = l->parts > 1 ? u->end - u->begin : width;
  for (int64_t run = 0; run < runs; run++) {
    const int64_t begin = run * l->hidden + u->begin;
    for (int64_t column = begin; column < begin + length; column += SN__STRIP) {
      task.columns = sn__min(SN__STRIP, width - column);
      if (has_offsets)
        sn__column_offsets(&l->r, zeros + column * by_column, by_column, task.columns, column_offsets);
      task.column_scales =
          (const float *)tile->in[SN__QUANTISED_LSTM_SCALE] + first_scale + column * by_column;
      task.residual = projected + column;
      task.c = gates + column;
      /* Another core may have made the projection. */
      for (int64_t i = 0; i < u->rows; i++)
        for (int64_t j = 0; j < task.columns; j += LINE) __builtin_prefetch(task.residual + i * width + j);
      sn__multiply_strip(&l->r, r, column, &u->h, tile->scratch, column_sums);
      sn__code_kernels_for(tile->op->isa)->rescale(&task);
    }
  }
}

static void run_step(const sn__tile *tile, unit *u, int64_t step) {
  const layer *l = tile->op->state;
  float *gates = (void *)((char *)tile->scratch + l->gates_at);
  float *h = result_of(tile, u, step), *c = (float *)tile->out[LAST_C] + state_offset(l, u);
  compute_gates(tile, u, step, gates);
  for (int64_t i = 0; i < u->rows; i++) {
    const int64_t at = i * l->hidden + u->begin;
    sn__code_kernels_for(tile->op->isa)
        ->lstm_cell(h + at, c + at, gates + i * GATES * l->hidden + u->begin, l->hidden, u->end - u->begin);
  }
}

static void run(const sn__tile *tile) {
  const layer *l = tile->op->state;
  const float *initial_c = tile->in[SN__QUANTISED_LSTM_C];
  const int64_t first = tile->stage * l->span, end = sn__min(first + l->span, l->steps);
  for (int64_t index = tile->begin; index < tile->end; index++) {
    unit u = {.direction = index / (l->groups * l->parts),
              .row = index % l->groups * l->group_rows,
              .begin = index / l->groups % l->parts * l->part_size};
    u.rows = sn__min(l->group_rows, l->batch - u.row);
    u.end = sn__min(u.begin + l->part_size, l->hidden);
    if (first == 0) keep(tile, &u, LAST_C, initial_c ? initial_c + state_offset(l, &u) : NULL);
    for (int64_t step = first; step < end; step++) run_step(tile, &u, step);
    if (end == l->steps) keep(tile, &u, LAST_H, state_before(tile, &u, l->steps));
  }
}

const sn__op_class sn__quantised_lstm_class = {.name = "lstm.int8",
                                               .flags = SN__OP_WIDENS | SN__OP_IS_PRODUCT,
                                               .optional_inputs = SN__BIT(SN__QUANTISED_LSTM_H) |
                                                                  SN__BIT(SN__QUANTISED_LSTM_C),
                                               .state_size = sizeof(layer),
                                               .plan = plan,
                                               .run = run};
