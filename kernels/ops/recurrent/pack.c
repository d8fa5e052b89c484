/* The ops that bake a layer's weights. The layer has checked their shapes. */
#include "kernels/dispatch/cast.h"
#include "kernels/ops/pool/window.h"
#include "kernels/ops/recurrent/layer.h"
#include "kernels/simd/move.h"

#include <string.h>

static bool declare_floats(sn__op *op, int64_t count) {
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(count));
}

/* R: each direction's phases in turn, as kernels/simd/recurrent.h lays them out. */

static int64_t panel_elements(const sn__recurrent_layout *layout) {
  return layout->hidden * SN__STEP_PANEL * layout->lanes;
}

static bool plan_r(sn__op *op) {
  const sn__recurrent_layout *layout = op->params;
  int64_t panels = layout->directions * sn__panels_before(layout, layout->phases);
  op->scratch_bytes = panel_elements(layout) * (int64_t)sizeof(float);
  sn__op_stage(op, panels, (double)panel_elements(layout));
  return declare_floats(op, panels * sn__step_panel_floats(layout));
}

/* The rows of R that make up one vector of a panel, which counts through both directions. */
static sn__span rows_of(const sn__recurrent_layout *layout, int64_t panel, int place) {
  const int64_t panels = sn__panels_before(layout, layout->phases), hidden = layout->hidden;
  const int64_t direction = panel >= panels, index = panel - direction * panels;
  const int phase = index >= sn__panels_before(layout, 1);
  const int64_t gates = sn__cell_gates((sn__cell_kind)layout->cells[phase]);
  const int64_t vector = (index - sn__panels_before(layout, phase)) * SN__STEP_PANEL + place;
  const int64_t gate = direction * layout->gates + (phase ? layout->gates - gates : 0) + vector % gates;
  const int64_t unit = sn__min(vector / gates * layout->lanes, hidden);
  return (sn__span){gate * hidden + unit, gate * hidden + sn__min(unit + layout->lanes, hidden)};
}

/* Copies `rows` x `columns` to their transpose. */
static void transpose(sn__isa isa, float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
  const int64_t size = sizeof(float);
  const sn__grid grid = {.rows = columns,
                         .columns = rows,
                         .item = size,
                         .to_row = to_stride * size,
                         .to_column = size,
                         .from_row = size,
                         .from_column = from_stride * size};
  if (rows > 0 && columns > 0) sn__move_kernels_for(isa)->copy(to, from, &grid);
}

static void run_r(const sn__tile *tile) {
  const sn__recurrent_layout *layout = tile->op->params;
  const int64_t hidden = layout->hidden, width = SN__STEP_PANEL * layout->lanes;
  float *floats = tile->scratch;
  for (int64_t panel = tile->begin; panel < tile->end; panel++) {
    memset(floats, 0, (size_t)panel_elements(layout) * sizeof(float));
    for (int v = 0; v < SN__STEP_PANEL; v++) {
      const sn__span rows = rows_of(layout, panel, v);
      transpose(tile->op->isa, floats + v * layout->lanes, width,
                (const float *)tile->in[0] + rows.begin * hidden, hidden, rows.end - rows.begin, hidden);
    }
    sn__convert(tile->op->isa, (float *)tile->out[0] + panel * sn__step_panel_floats(layout),
                sn__stored_type((sn__gemm_storage)layout->storage), floats, SN_F32, panel_elements(layout));
  }
}

static void unpack_r(const sn__tile *tile) {
  const sn__recurrent_layout *layout = tile->op->params;
  const int64_t hidden = layout->hidden, width = SN__STEP_PANEL * layout->lanes;
  float *floats = tile->scratch;
  for (int64_t panel = tile->begin; panel < tile->end; panel++) {
    sn__convert(tile->op->isa, floats, SN_F32,
                (const float *)tile->in[0] + panel * sn__step_panel_floats(layout),
                sn__stored_type((sn__gemm_storage)layout->storage), panel_elements(layout));
    for (int v = 0; v < SN__STEP_PANEL; v++) {
      const sn__span rows = rows_of(layout, panel, v);
      transpose(tile->op->isa, (float *)tile->out[0] + rows.begin * hidden, hidden,
                floats + v * layout->lanes, width, hidden, rows.end - rows.begin);
    }
  }
}

/* The bias: the sum of W's and R's, except where a GRU's reset gate comes between them. */

static bool plan_bias(sn__op *op) {
  const sn__recurrent_layout *layout = op->params;
  int64_t count = layout->gates * layout->hidden + layout->blocks * layout->lanes;
  sn__op_stage(op, layout->directions, (double)count);
  return declare_floats(op, layout->directions * count);
}

static void run_bias(const sn__tile *tile) {
  const sn__recurrent_layout *layout = tile->op->params;
  int64_t columns = layout->gates * layout->hidden, padded = layout->blocks * layout->lanes;
  int64_t summed = layout->cells[0] == SN__CELL_GRU ? columns - layout->hidden : columns;
  for (int64_t direction = tile->begin; direction < tile->end; direction++) {
    const float *of_w = (const float *)tile->in[0] + direction * 2 * columns, *of_r = of_w + columns;
    float *projection = (float *)tile->out[0] + direction * columns;
    float *candidate = (float *)tile->out[0] + layout->directions * columns + direction * padded;
    for (int64_t i = 0; i < columns; i++) projection[i] = i < summed ? of_w[i] + of_r[i] : of_w[i];
    for (int64_t i = 0; i < padded; i++) candidate[i] = summed + i < columns ? of_r[summed + i] : 0;
  }
}

const sn__op_class sn__recurrent_pack_r_class = {
    .name = "recurrent.pack_r", .flags = SN__OP_PACKS, .plan = plan_r, .run = run_r, .unpack = unpack_r};
const sn__op_class sn__recurrent_pack_bias_class = {
    .name = "recurrent.pack_bias", .flags = SN__OP_PACKS, .plan = plan_bias, .run = run_bias};
