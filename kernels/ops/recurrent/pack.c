/* The ops that bake a layer's weights. The layer has checked their shapes. */
#include "kernels/ops/recurrent/layer.h"

#include <string.h>

static bool declare_floats(sn__op *op, int64_t count) {
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(count));
}

/* W: both directions side by side, as the columns of one matrix. */

static bool plan_w(sn__op *op) {
  const sn__gemm_layout *layout = op->params;
  sn__op_stage(op, sn__ceil_div(layout->columns, layout->panel), (double)layout->depth * layout->panel);
  return declare_floats(op, sn__gemm_packed_count(layout));
}

static void run_w(const sn__tile *tile) {
  const sn__gemm_layout *layout = tile->op->params;
  sn__gemm_source source = {
      .data = tile->in[0], .depth_stride = 1, .column_stride = layout->depth, .depth_count = layout->depth};
  sn__gemm_pack(layout, tile->out[0], &source, tile->begin * layout->panel,
                sn__min(tile->end * layout->panel, layout->columns), 1);
}

/* R: each direction's phases in turn, as kernels/simd/recurrent.h lays them out. */

static bool plan_r(sn__op *op) {
  const sn__recurrent_layout *layout = op->params;
  int64_t panels = layout->directions * sn__panels_before(layout, layout->phases);
  int64_t panel_size = layout->hidden * SN__STEP_PANEL * layout->lanes;
  op->scratch_bytes = panel_size * (int64_t)sizeof(float);
  sn__op_stage(op, panels, (double)panel_size);
  return declare_floats(op, panels * panel_size);
}

/* Copies the rows of one direction's R that make up its panel `index`, and zeros for the padding. */
static void gather_rows(float *to, const float *r, const sn__recurrent_layout *layout, int64_t index) {
  int64_t hidden = layout->hidden, lanes = layout->lanes;
  int phase = index >= sn__panels_before(layout, 1);
  int64_t gates = sn__cell_gates((sn__cell_kind)layout->cells[phase]),
          first_gate = phase ? layout->gates - gates : 0;
  int64_t first_vector = (index - sn__panels_before(layout, phase)) * SN__STEP_PANEL;
  for (int64_t vector = first_vector; vector < first_vector + SN__STEP_PANEL;
       vector++, to += lanes * hidden) {
    int64_t unit = sn__min(vector / gates * lanes, hidden), rows = sn__min(lanes, hidden - unit);
    const float *from = r + ((first_gate + vector % gates) * hidden + unit) * hidden;
    memcpy(to, from, (size_t)(rows * hidden) * sizeof(float));
    memset(to + rows * hidden, 0, (size_t)((lanes - rows) * hidden) * sizeof(float));
  }
}

static void run_r(const sn__tile *tile) {
  const sn__recurrent_layout *layout = tile->op->params;
  int64_t hidden = layout->hidden, width = SN__STEP_PANEL * layout->lanes;
  int64_t panels = sn__panels_before(layout, layout->phases);
  for (int64_t panel = tile->begin; panel < tile->end; panel++) {
    int64_t direction = panel >= panels;
    const float *r = (const float *)tile->in[0] + direction * layout->gates * hidden * hidden;
    gather_rows(tile->scratch, r, layout, panel - direction * panels);
    sn__gemm_kernels_for((sn__isa)layout->isa)
        ->pack((float *)tile->out[0] + panel * hidden * width, tile->scratch, hidden, width, 1, hidden, 1);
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

const sn__op_class sn__recurrent_pack_w_class = {
    .name = "recurrent.pack_w", .flags = SN__OP_PACKS, .plan = plan_w, .run = run_w};
const sn__op_class sn__recurrent_pack_r_class = {
    .name = "recurrent.pack_r", .flags = SN__OP_PACKS, .plan = plan_r, .run = run_r};
const sn__op_class sn__recurrent_pack_bias_class = {
    .name = "recurrent.pack_bias", .flags = SN__OP_PACKS, .plan = plan_bias, .run = run_bias};
