/* The tiles of a recurrent layer. */
#include "kernels/ops/recurrent/layer.h"

#include <string.h>

/* The workspace's states. Step i reads h from i % 2, and writes it to the other. */
enum { STATE_C = 2, STATE_RESET = 3 };

static float *state_row(const sn__tile *tile, int64_t which, int64_t direction, int64_t row) {
  const sn__layer *layer = tile->op->state;
  return (float *)tile->workspace + which * layer->state_size +
         (direction * layer->batch + row) * layer->state_stride;
}

/* The same row's offset in an initial or a last state. */
static int64_t outer_row(const sn__layer *layer, int64_t direction, int64_t row) {
  return (direction * layer->state.direction + row * layer->state.batch) * layer->layout.hidden;
}

static int64_t *lengths_of(const sn__tile *tile) {
  const sn__layer *layer = tile->op->state;
  return (int64_t *)((float *)tile->workspace + layer->lengths_offset);
}

/* The first stage */

static void read_length(const sn__tile *tile, int64_t row) {
  const sn__layer *layer = tile->op->state;
  const void *lengths = tile->in[SN__RECURRENT_LENGTHS];
  bool narrow = tile->op->in[SN__RECURRENT_LENGTHS].dtype == SN_I32;
  const int64_t length = narrow ? ((const int32_t *)lengths)[row] : ((const int64_t *)lengths)[row];
  lengths_of(tile)[row] = length;
  if (length < 0 || length > layer->steps)
    sn__tile_fail(tile, SN_ERROR_RANGE,
                  "sequence %" PRId64 " has length %" PRId64 ", outside [0, %" PRId64 "]", row, length,
                  layer->steps);
}

/* Sets up rows [begin, end) of a state, counted through both directions. */
static void read_state(const sn__tile *tile, int which, const float *initial, int64_t begin, int64_t end) {
  const sn__layer *layer = tile->op->state;
  float *to = state_row(tile, which, 0, begin);
  memset(to, 0, (size_t)((end - begin) * layer->state_stride) * sizeof(float));
  for (int64_t i = begin; initial && i < end; i++, to += layer->state_stride) {
    int64_t direction = i >= layer->batch;
    memcpy(to, initial + outer_row(layer, direction, i - direction * layer->batch),
           (size_t)layer->layout.hidden * sizeof(float));
  }
}

static void set_up(const sn__tile *tile) {
  const sn__layer *layer = tile->op->state;
  int64_t begin = tile->begin * layer->state_share;
  int64_t end = sn__min(tile->end * layer->state_share, layer->layout.directions * layer->batch);
  if (begin >= end) return;
  read_state(tile, 0, tile->in[SN__RECURRENT_H], begin, end);
  if (layer->layout.cells[0] == SN__CELL_LSTM)
    read_state(tile, STATE_C, tile->in[SN__RECURRENT_C], begin, end);
  if (tile->in[SN__RECURRENT_LENGTHS])
    for (int64_t row = begin; row < sn__min(end, layer->batch); row++) read_length(tile, row);
}

/* Units go down the rows first, so that a thread keeps to its own columns of W. */
static void project(const sn__tile *tile) {
  const sn__layer *layer = tile->op->state;
  const sn__gemm_layout *layout = &layer->projection;
  for (int64_t index = tile->begin, count; index < tile->end; index += count) {
    count = layer->row_units == 1 ? tile->end - index : 1;
    int64_t row = index % layer->row_units * layer->unit_rows,
            column = index / layer->row_units * layer->unit_columns;
    sn__gemm(&(sn__gemm_task){.layout = layout,
                              .packed = tile->in[SN__RECURRENT_W],
                              .a = {.data = (const float *)tile->in[SN__RECURRENT_X] + row * layout->depth,
                                    .stride = layout->depth},
                              .rows = sn__min(layer->unit_rows, layer->steps * layer->batch - row),
                              .begin = column,
                              .end = sn__min(column + count * layer->unit_columns, layout->columns),
                              .c = (float *)tile->workspace + layer->projected_offset + row * layout->columns,
                              .c_stride = layout->columns,
                              .epilogue = {.bias = tile->in[SN__RECURRENT_BIAS]},
                              .scratch = tile->scratch});
  }
}

/* The later stages */

typedef struct unit {
  int64_t direction, row;
  bool reversed;
  sn__time_step step;
} unit;

/* Fills in all that stays the same from phase to phase. */
static void begin_unit(unit *u, const sn__tile *tile, int64_t index) {
  const sn__layer *layer = tile->op->state;
  const sn__recurrent_params *p = tile->op->params;
  const sn__recurrent_layout *layout = &layer->layout;
  const float *bias = tile->in[SN__RECURRENT_BIAS], *peepholes = tile->in[SN__RECURRENT_PEEPHOLES];
  int64_t part = index / layer->groups % layer->parts, direction = index >= layer->groups * layer->parts;
  u->direction = direction;
  u->row = index % layer->groups * layer->group_rows;
  u->reversed = direction || p->direction == SN_DIRECTION_REVERSE;
  u->step = (sn__time_step){.rows = sn__min(layer->group_rows, layer->batch - u->row),
                            .hidden = layout->hidden,
                            .storage = (sn__gemm_storage)layout->storage,
                            .begin = part * layer->part_blocks,
                            .end = sn__min((part + 1) * layer->part_blocks, layout->blocks),
                            .projected_stride = layer->x.batch * layer->projection.columns,
                            .candidate_bias = bias ? bias + layer->projection.columns +
                                                         direction * layout->blocks * layout->lanes
                                                   : NULL,
                            .c = state_row(tile, STATE_C, direction, u->row),
                            .reset = state_row(tile, STATE_RESET, direction, u->row),
                            .state_stride = layer->state_stride,
                            .y_stride = layer->y.batch * layout->hidden,
                            .lengths = tile->in[SN__RECURRENT_LENGTHS] ? lengths_of(tile) + u->row : NULL,
                            .extras = layer->has_extras ? &layer->extras[direction] : NULL,
                            .peepholes = peepholes ? peepholes + direction * 3 * layout->hidden : NULL};
}

static void run_phase(unit *u, const sn__tile *tile, int64_t index) {
  const sn__layer *layer = tile->op->state;
  const sn__recurrent_layout *layout = &layer->layout;
  int64_t count = layout->phases == 2 ? index / 2 : index, phase = index - count * layout->phases;
  int64_t time = u->reversed ? layer->steps - 1 - count : count, hidden = layout->hidden;
  int64_t panel = u->direction * layer->direction_panels + layer->panels[phase];
  int64_t x_row = time * layer->x.step + u->row * layer->x.batch;
  int64_t y_row = time * layer->y.step + u->direction * layer->y.direction + u->row * layer->y.batch;
  int64_t gate = u->direction * layout->gates + phase * 2;
  sn__time_step *step = &u->step;
  step->cell = (sn__cell_kind)layout->cells[phase];
  step->descending = count % 2;
  step->time = time;
  step->weights = (const float *)tile->in[SN__RECURRENT_R] + panel * sn__step_panel_floats(layout);
  step->projected = (const float *)tile->workspace + layer->projected_offset +
                    x_row * layer->projection.columns + gate * hidden;
  step->h = state_row(tile, count % 2, u->direction, u->row);
  step->next_h = state_row(tile, 1 - count % 2, u->direction, u->row);
  step->y = (float *)tile->out[0] + y_row * hidden;
  sn__recurrent_kernels_for((sn__isa)layout->isa)->step(step);
}

static void write_last_state(const unit *u, const sn__tile *tile) {
  const sn__layer *layer = tile->op->state;
  int64_t begin = u->step.begin * layer->layout.lanes;
  int64_t count = sn__min(u->step.end * layer->layout.lanes, layer->layout.hidden) - begin;
  for (int result = 1; result < tile->op->output_count; result++)
    for (int64_t row = u->row; row < u->row + u->step.rows; row++)
      memcpy((float *)tile->out[result] + outer_row(layer, u->direction, row) + begin,
             state_row(tile, result == 1 ? layer->steps % 2 : STATE_C, u->direction, row) + begin,
             (size_t)count * sizeof(float));
}

void sn__recurrent_run(const sn__tile *tile) {
  const sn__layer *layer = tile->op->state;
  if (tile->stage == 0) {
    set_up(tile);
    if (layer->steps) project(tile);
    return;
  }
  int64_t first = (tile->stage - 1) * layer->span, end = sn__min(first + layer->span, layer->phase_count);
  for (int64_t index = tile->begin; index < tile->end; index++) {
    unit u;
    begin_unit(&u, tile, index);
    for (int64_t phase = first; phase < end; phase++) run_phase(&u, tile, phase);
    if (end == layer->phase_count) write_last_state(&u, tile);
  }
}
