#include "kernels/ops/conv/weights.h"
#include "kernels/dispatch/cast.h"
#include "kernels/simd/depthwise.h"

/* Neighbouring filters are often a power of two apart, so more of them at a time would fight for the ways of
 * one cache set. Every panel's width is a multiple of this. */
enum { STRIP = 4 };

static bool declare(sn__op *op, int64_t count, int64_t units) {
  sn__op_stage(op, units, 2 * (double)count / (double)units);
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(count));
}

/* The place of a column's first weight, or -1 for a column of zeros. */
static int64_t column_start(const sn__matrix_weights *m, int64_t first_channel, int64_t column) {
  int64_t tap = column / m->block, channel = first_channel + column % m->block;
  if (tap >= m->column_taps || channel >= m->out) return -1;
  return m->from.origin + channel * m->from.out + tap * m->from.tap;
}

/* Fills the panel that starts at `column` from the weights, or with `unpacks` the weights from it. `offset`
 * leads to the group and the tap set. */
static inline __attribute__((always_inline)) void move_panel(const sn__matrix_weights *m, float *to,
                                                             const float *from, int64_t offset,
                                                             int64_t first_channel, int64_t column,
                                                             bool unpacks) {
  const int64_t width = sn__panel_width(&m->layout, column), tap_stride = m->column_taps * m->from.tap;
  for (int64_t j = 0; j < width; j += STRIP) {
    int64_t starts[STRIP];
    for (int i = 0; i < STRIP; i++) starts[i] = column_start(m, first_channel, column + j + i);
    for (int64_t c = 0; c < m->in; c++)
      for (int64_t tap = 0; tap < m->depth_taps; tap++) {
        const int64_t at = offset + c * m->from.in + tap * tap_stride, packed = (tap * m->in + c) * width + j;
#pragma GCC unroll 4
        for (int i = 0; i < STRIP; i++) {
          if (!unpacks)
            to[packed + i] = starts[i] < 0 ? 0 : from[starts[i] + at];
          else if (starts[i] >= 0)
            to[starts[i] + at] = from[packed + i];
        }
      }
  }
}

static void pack_panel(const sn__matrix_weights *m, float *panel, const float *w, int64_t offset,
                       int64_t first_channel, int64_t column) {
  move_panel(m, panel, w, offset, first_channel, column, false);
}

static bool plan_matrices(sn__op *op) {
  const sn__matrix_weights *m = op->params;
  int64_t matrices = m->groups * sn__ceil_div(m->out, m->block) * m->tap_sets;
  if (m->layout.storage != SN__STORED_F32)
    op->scratch_bytes = sn__size_mul(m->layout.depth, m->layout.panel * (int64_t)sizeof(float));
  return declare(op, sn__size_mul(matrices, sn__gemm_packed_count(&m->layout)),
                 matrices * sn__panel_count(&m->layout));
}

/* A unit of the matrices: where it is in the weights, and in the packed form. */
typedef struct panel_place {
  int64_t offset, first_channel, column;
  int64_t packed, count;
} panel_place;

static panel_place place_of(const sn__matrix_weights *m, int64_t unit) {
  const int64_t panels = sn__panel_count(&m->layout), blocks = sn__ceil_div(m->out, m->block);
  const int64_t matrix = unit / panels, column = unit % panels * m->layout.panel;
  const int64_t set = matrix % m->tap_sets, block = matrix / m->tap_sets % blocks;
  const int64_t group = matrix / m->tap_sets / blocks;
  return (panel_place){.offset = group * m->from.group + set * m->set_stride,
                       .first_channel = block * m->block,
                       .column = column,
                       .packed = matrix * sn__gemm_packed_count(&m->layout) +
                                 sn__gemm_floats(&m->layout, column * m->layout.depth),
                       .count = m->layout.depth * sn__panel_width(&m->layout, column)};
}

static void run_matrices(const sn__tile *tile) {
  const sn__matrix_weights *m = tile->op->params;
  const sn_dtype stored = sn__stored_type(m->layout.storage);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const panel_place at = place_of(m, unit);
    float *panel = (float *)tile->out[0] + at.packed;
    pack_panel(m, stored == SN_F32 ? panel : tile->scratch, tile->in[0], at.offset, at.first_channel,
               at.column);
    if (stored != SN_F32) sn__convert(tile->op->isa, panel, stored, tile->scratch, SN_F32, at.count);
  }
}

static void unpack_matrices(const sn__tile *tile) {
  const sn__matrix_weights *m = tile->op->params;
  const sn_dtype stored = sn__stored_type(m->layout.storage);
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const panel_place at = place_of(m, unit);
    const float *panel = (const float *)tile->in[0] + at.packed;
    if (stored != SN_F32) sn__convert(tile->op->isa, tile->scratch, SN_F32, panel, stored, at.count);
    move_panel(m, tile->out[0], stored == SN_F32 ? panel : tile->scratch, at.offset, at.first_channel,
               at.column, true);
  }
}

static bool plan_depthwise(sn__op *op) {
  const sn__depthwise_weights *p = op->params;
  return declare(op, sn__depthwise_packed_count(p->channels, p->taps),
                 sn__ceil_div(p->channels, SN__DEPTHWISE_GROUP));
}

static void run_depthwise(const sn__tile *tile) {
  const sn__depthwise_weights *p = tile->op->params;
  int64_t begin = tile->begin * SN__DEPTHWISE_GROUP;
  int64_t end = sn__min(tile->end * SN__DEPTHWISE_GROUP, p->channels);
  sn__depthwise_pack((float *)tile->out[0] + begin * p->taps,
                     (const float *)tile->in[0] + p->origin + begin * p->channel_stride, end - begin, p->taps,
                     p->channel_stride, p->tap_stride);
}

static void unpack_depthwise(const sn__tile *tile) {
  const sn__depthwise_weights *p = tile->op->params;
  const int64_t end = sn__min(tile->end * SN__DEPTHWISE_GROUP, p->channels);
  for (int64_t c = tile->begin * SN__DEPTHWISE_GROUP; c < end; c++) {
    const int64_t lane = c % SN__DEPTHWISE_GROUP;
    const float *packed = (const float *)tile->in[0] + (c - lane) * p->taps + lane;
    float *filter = (float *)tile->out[0] + p->origin + c * p->channel_stride;
    for (int64_t tap = 0; tap < p->taps; tap++)
      filter[tap * p->tap_stride] = packed[tap * SN__DEPTHWISE_GROUP];
  }
}

const sn__op_class sn__matrix_weights_class = {.name = "conv.pack",
                                               .flags = SN__OP_PACKS,
                                               .plan = plan_matrices,
                                               .run = run_matrices,
                                               .unpack = unpack_matrices};

const sn__op_class sn__depthwise_weights_class = {.name = "conv.pack_depthwise",
                                                  .flags = SN__OP_PACKS,
                                                  .plan = plan_depthwise,
                                                  .run = run_depthwise,
                                                  .unpack = unpack_depthwise};
