/* Checks a recurrent layer, and shares out its work. */
#include "kernels/ops/linear/weights.h"
#include "kernels/ops/recurrent/layer.h"

#include <math.h>

static const struct kind {
  const char *name;
  int gates, activation_count;
  sn_unary_op activations[3];
} kinds[] = {
    [SN_RECURRENT_RNN] = {"rnn", 1, 1, {SN_UNARY_TANH}},
    [SN_RECURRENT_GRU] = {"gru", 3, 2, {SN_UNARY_SIGMOID, SN_UNARY_TANH}},
    [SN_RECURRENT_LSTM] = {"lstm", 4, 3, {SN_UNARY_SIGMOID, SN_UNARY_TANH, SN_UNARY_TANH}},
};

/* Checks */

static bool check_settings(sn__op *op, const sn__recurrent_params *p) {
  if (p->op < SN_RECURRENT_RNN || p->op > SN_RECURRENT_LSTM)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a kind of layer", (int)p->op);
  op->name = kinds[p->op].name;
  if ((unsigned)p->direction > SN_DIRECTION_BOTH)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d is not a direction", (int)p->direction);
  if (!(p->clip >= 0)) return sn__reject(op, SN_ERROR_ARGUMENT, "clip must be positive, and is %g", p->clip);
  const char *stray = op->in[SN__RECURRENT_C].dtype           ? "a state c"
                      : op->in[SN__RECURRENT_PEEPHOLES].dtype ? "peepholes"
                      : p->input_forget                       ? "input_forget"
                                                              : NULL;
  if (stray && p->op != SN_RECURRENT_LSTM)
    return sn__reject(op, SN_ERROR_ARGUMENT, "only an LSTM has %s", stray);
  if (p->linear_before_reset && p->op != SN_RECURRENT_GRU)
    return sn__reject(op, SN_ERROR_ARGUMENT, "only a GRU has linear_before_reset");
  return true;
}

static bool expect_operand(sn__op *op, int index, const char *name, sn__dtypes types, sn_shape shape) {
  const sn__operand *operand = &op->in[index];
  if (!sn__op_expect_type(op, index, name, types)) return false;
  if (!operand->dtype || sn__shape_equal(&operand->shape, &shape)) return true;
  return sn__reject(op, SN_ERROR_SHAPE, "%s should be %s, and is %s", name, sn__shape_text(&shape).text,
                    sn__shape_text(&operand->shape).text);
}

/* Reads the sizes from x and r, holds the other operands to them, and declares the results. */
static bool check_shapes(sn__op *op, const sn__recurrent_params *p, sn__layer *layer) {
  const sn_shape *x = &op->in[SN__RECURRENT_X].shape, *r = &op->in[SN__RECURRENT_R].shape;
  if (x->rank != 3 || r->rank != 3)
    return sn__reject(op, SN_ERROR_SHAPE, "%s should have 3 axes, and is %s", x->rank != 3 ? "x" : "r",
                      sn__shape_text(x->rank != 3 ? x : r).text);
  const int64_t steps = x->dims[p->batch_first], batch = x->dims[!p->batch_first];
  const int64_t directions = p->direction == SN_DIRECTION_BOTH ? 2 : 1;
  const int64_t hidden = r->dims[2], rows = kinds[p->op].gates * hidden;
  layer->steps = steps;
  layer->batch = batch;
  layer->layout.directions = directions;
  layer->layout.hidden = hidden;
  sn_shape y = SN_SHAPE(steps, directions, batch, hidden), state = SN_SHAPE(directions, batch, hidden);
  if (p->batch_first) {
    y = SN_SHAPE(batch, steps, directions, hidden);
    state = SN_SHAPE(batch, directions, hidden);
  }
  if (!sn__op_expect_type(op, SN__RECURRENT_X, "x", SN__SINGLES) ||
      !expect_operand(op, SN__RECURRENT_R, "r", SN__SINGLES, SN_SHAPE(directions, rows, hidden)) ||
      !expect_operand(op, SN__RECURRENT_W, "w", SN__SINGLES, SN_SHAPE(directions, rows, x->dims[2])) ||
      !expect_operand(op, SN__RECURRENT_BIAS, "bias", SN__SINGLES, SN_SHAPE(directions, 2 * rows)) ||
      !expect_operand(op, SN__RECURRENT_LENGTHS, "lengths", SN__INDICES, SN_SHAPE(batch)) ||
      !expect_operand(op, SN__RECURRENT_H, "the initial h", SN__SINGLES, state) ||
      !expect_operand(op, SN__RECURRENT_C, "the initial c", SN__SINGLES, state) ||
      !expect_operand(op, SN__RECURRENT_PEEPHOLES, "peepholes", SN__SINGLES,
                      SN_SHAPE(directions, 3 * hidden)))
    return false;
  for (int i = 0; i < op->output_count; i++)
    if (!sn__op_output(op, i, op->in[SN__RECURRENT_X].given, i ? state : y)) return false;
  return true;
}

static bool choose_extras(sn__op *op, const sn__recurrent_params *p, sn__layer *layer) {
  const struct kind *kind = &kinds[p->op];
  int each = kind->activation_count, count = each * (int)layer->layout.directions;
  if (p->activation_count && p->activation_count != (size_t)count)
    return sn__reject(op, SN_ERROR_ARGUMENT, "expected %d activations, and got %zu", count,
                      p->activation_count);
  layer->has_extras = p->clip > 0 || p->input_forget || op->in[SN__RECURRENT_PEEPHOLES].dtype;
  for (int i = 0; i < count; i++) {
    sn_activation usual = {.op = kind->activations[i % each]};
    sn_activation chosen = p->activation_count ? p->activations[i] : usual;
    const char *fault = sn__activation_fault(chosen);
    if (fault) return sn__reject(op, SN_ERROR_ARGUMENT, "%s", fault);
    layer->has_extras |= chosen.op != usual.op;
    sn__cell_extras *extras = &layer->extras[i / each];
    extras->kernels = sn__activation_kernels_for(op->isa);
    extras->activations[i % each] = chosen;
    extras->clip = p->clip > 0 ? p->clip : INFINITY;
    extras->input_forget = p->input_forget;
  }
  return true;
}

/* Memory */

/* The bytes of R that stay in any core's L2 beside everything else. */
enum { CACHED_WEIGHTS = 256 * 1024 };

static bool pack_weights(sn__op *op, const sn__recurrent_params *p, sn__layer *layer) {
  sn__recurrent_layout *layout = &layer->layout;
  /* Lanes that would hold only padding still cost time. */
  layout->isa = (int32_t)(op->isa == SN__ISA_AVX512 && layout->hidden <= 8 ? SN__ISA_AVX2 : op->isa);
  layout->lanes = (int16_t)sn__recurrent_kernels_for((sn__isa)layout->isa)->lanes;
  layout->blocks = sn__ceil_div(layout->hidden, layout->lanes);
  layout->gates = kinds[p->op].gates;
  layout->phases = p->op == SN_RECURRENT_GRU && !p->linear_before_reset ? 2 : 1;
  layout->cells[0] = p->op == SN_RECURRENT_RNN    ? SN__CELL_RNN
                     : p->op == SN_RECURRENT_LSTM ? SN__CELL_LSTM
                     : layout->phases == 1        ? SN__CELL_GRU
                                                  : SN__CELL_GRU_GATES;
  layout->cells[1] = SN__CELL_GRU_CANDIDATE;
  layer->panels[1] = sn__panels_before(layout, 1);
  layer->direction_panels = sn__panels_before(layout, layout->phases);
  layer->projection = sn__gemm_layout_for(op->isa, op->in[SN__RECURRENT_X].shape.dims[2],
                                          layout->directions * layout->gates * layout->hidden);
  layer->projection = sn__gemm_layout_narrowed(layer->projection, op->in[SN__RECURRENT_W].fits);
  if (layout->gates * layout->hidden * layout->hidden * (int64_t)sizeof(float) > CACHED_WEIGHTS)
    layout->storage = (int16_t)sn__gemm_storage_for((sn__isa)layout->isa, op->in[SN__RECURRENT_R].fits);
  /* Both directions of W lie side by side, as the columns of one matrix. */
  const sn__packed_matrices w = {.layout = layer->projection, .matrices = 1, .transposed = true};
  return sn__op_pack(op, SN__RECURRENT_W, &sn__packed_matrices_class, &w, sizeof w) &&
         sn__op_pack(op, SN__RECURRENT_R, &sn__recurrent_pack_r_class, layout, sizeof *layout) &&
         (!op->in[SN__RECURRENT_BIAS].dtype ||
          sn__op_pack(op, SN__RECURRENT_BIAS, &sn__recurrent_pack_bias_class, layout, sizeof *layout));
}

/* Every size here is within a small factor of the result's, which is valid, so none overflows. */
static void lay_out_memory(sn__op *op, const sn__recurrent_params *p, sn__layer *layer) {
  enum { LINE = 16 /* floats */ };
  int64_t steps = layer->steps, batch = layer->batch, directions = layer->layout.directions;
  if (p->batch_first) {
    layer->x = (sn__row_strides){.step = 1, .batch = steps};
    layer->y = (sn__row_strides){.step = directions, .direction = 1, .batch = steps * directions};
    layer->state = (sn__row_strides){.direction = 1, .batch = directions};
  } else {
    layer->x = (sn__row_strides){.step = batch, .batch = 1};
    layer->y = (sn__row_strides){.step = directions * batch, .direction = batch, .batch = 1};
    layer->state = (sn__row_strides){.direction = batch, .batch = 1};
  }
  layer->state_stride = sn__round_up(layer->layout.hidden, LINE);
  layer->state_size = directions * batch * layer->state_stride;
  layer->lengths_offset = 4 * layer->state_size;
  layer->projected_offset = layer->lengths_offset + sn__round_up(2 * batch, LINE);
  int64_t floats = layer->projected_offset + steps * batch * layer->projection.columns + LINE;
  op->workspace_bytes = floats * (int64_t)sizeof(float);
}

/* Work. None of these choices changes a bit of the result. */

/* In cycles: the longest that a unit should run, what it costs threads to meet between stages, and the
 * shortest share of a phase that pays for that. */
enum { LONGEST_UNIT = 500000, MEETING = 4000, SHORTEST_PART = 5500 };

static void plan_projection(sn__op *op, sn__layer *layer) {
  const sn__gemm_layout *layout = &layer->projection;
  int64_t rows = layer->steps * layer->batch;
  int64_t row_units = sn__max(1, sn__ceil_div(rows, 6 * SN__GEMM_ROW_STEP));
  layer->unit_rows = sn__round_up(sn__max(1, sn__ceil_div(rows, row_units)), SN__GEMM_ROW_STEP);
  layer->row_units = sn__max(1, sn__ceil_div(rows, layer->unit_rows));
  op->scratch_bytes = sn__gemm_widening_bytes(layout, sn__min(rows, layer->unit_rows));
  layer->unit_columns = sn__gemm_column_step(layout, rows, op->threads);
  int64_t units = layer->row_units * sn__ceil_div(layout->columns, layer->unit_columns);
  layer->state_share = sn__ceil_div(layer->layout.directions * layer->batch, units);
  sn__op_stage(op, units,
               sn__gemm_cycles(layout, sn__min(rows, layer->unit_rows),
                               sn__min(layer->unit_columns, layout->columns)));
}

/* One phase, for some rows and blocks. Fetching a weight takes as long as two rows' use of it. */
static double phase_cycles(const sn__recurrent_layout *layout, int64_t rows, int64_t blocks) {
  double vectors = (double)(blocks * layout->gates) / layout->phases, per_fma = layout->lanes > 8 ? 1 : 0.5;
  return 100 + vectors * per_fma * ((double)sn__max(rows, 2) * (double)layout->hidden + 25 * (double)rows);
}

/* Directions and groups of the batch run for many steps without meeting, but each reads all of its R. Parts
 * of the hidden units meet after every phase, but each keeps its own share of R in its own core's cache. */
static void choose_units(const sn__op *op, sn__layer *layer) {
  const sn__recurrent_layout *layout = &layer->layout;
  int64_t threads = sn__ceil_div(op->threads, layout->directions), batch = layer->batch;
  int64_t tile_rows = sn__recurrent_kernels_for((sn__isa)layout->isa)->rows;
  int64_t bytes = layout->gates * layout->hidden * layout->hidden * (int64_t)sizeof(float);
  double whole = phase_cycles(layout, batch, layout->blocks);

  int64_t parts = 1;
  if (batch == 1 || bytes > CACHED_WEIGHTS)
    parts = (int64_t)fmin((double)threads, fmax(1, whole / SHORTEST_PART));
  if (layer->phase_count == 1 && batch < threads * tile_rows) parts = threads;
  parts = sn__max(
      parts, (int64_t)(phase_cycles(layout, sn__min(batch, 4 * tile_rows), layout->blocks) / LONGEST_UNIT));
  int64_t grain = layout->gates == SN__STEP_PANEL ? sn__max(1, 16 / layout->lanes) : SN__STEP_PANEL;
  layer->part_blocks = sn__round_up(sn__ceil_div(layout->blocks, parts), grain);
  layer->parts = sn__ceil_div(layout->blocks, layer->part_blocks);

  double part = phase_cycles(layout, batch, sn__min(layer->part_blocks, layout->blocks));
  int64_t groups = sn__max(threads / layer->parts, (int64_t)fmin((double)batch, ceil(part / LONGEST_UNIT)));
  layer->group_rows = sn__ceil_div(batch, sn__max(groups, 1));
  if (layer->group_rows > 2 * tile_rows) layer->group_rows = sn__round_up(layer->group_rows, tile_rows);
  layer->groups = sn__ceil_div(batch, layer->group_rows);
}

static void plan_recurrence(sn__op *op, sn__layer *layer) {
  const sn__recurrent_layout *layout = &layer->layout;
  layer->phase_count = layer->steps * layout->phases;
  choose_units(op, layer);
  double cycles = phase_cycles(layout, layer->group_rows, sn__min(layer->part_blocks, layout->blocks));
  int64_t phases = sn__max(layer->phase_count, 1);
  layer->span = layer->parts > 1 ? 1 : sn__min(phases, (int64_t)fmax(1, LONGEST_UNIT / cycles));
  if (layer->parts > 1 && phases > 1) cycles += MEETING;
  sn__op_stage(op, layout->directions * layer->groups * layer->parts, cycles * (double)layer->span);
  sn__op_repeat_stage(op, sn__ceil_div(phases, layer->span));
}

bool sn__recurrent_plan(sn__op *op) {
  const sn__recurrent_params *p = op->params;
  sn__layer *layer = op->state;
  if (!check_settings(op, p) || !check_shapes(op, p, layer) || !choose_extras(op, p, layer)) return false;
  if (!layer->batch || !layer->layout.hidden) return true;
  if (!pack_weights(op, p, layer)) return false;
  lay_out_memory(op, p, layer);
  plan_projection(op, layer);
  plan_recurrence(op, layer);
  op->flops = 2 * (double)(layer->steps * layer->batch * layer->projection.columns) *
              (double)(layer->projection.depth + layer->layout.hidden);
  return true;
}
