/* The first stage packs the filters and notes what each holds. The second judges them from those notes.
 *
 * Filters that count or average, which are whole numbers or all of one sign, give sums that a model may rely
 * on to be exact, or never negative. Winograd's algorithm keeps neither, so they take the direct sum. So do
 * filters that mask a tap or that each use channels of their own, since a window's energy then says too
 * little of what they see. */
#include "kernels/ops/conv/winograd_weights.h"

#include <string.h>

enum {
  SLAB = 8, /* a unit is this many input channels of one panel, whose nine taps then stay in L1 */
  /* Training leaves a filter of one sign now and then, so it takes one in this many to rule the algorithm
     out. */
  FILTERS_PER_COUNTER = 4,
  /* With fewer common channels than one in this many, many tiles would fail their test after the work is
     done. */
  CHANNELS_PER_COMMON = 4
};

typedef struct unit {
  int64_t slab, channel, channels; /* of the input */
  int64_t column, width;           /* the panel's, with its padding */
} unit;

static int64_t slab_count(const sn__gemm_layout *layout) {
  return sn__ceil_div(layout->depth, SLAB);
}

static int64_t padded_columns(const sn__gemm_layout *layout) {
  return sn__gemm_packed_count(layout) / layout->depth;
}

static unit unit_at(const sn__gemm_layout *layout, int64_t index) {
  const int64_t slab = index % slab_count(layout), column = index / slab_count(layout) * layout->panel;
  return (unit){.slab = slab,
                .channel = slab * SLAB,
                .channels = sn__min(SLAB, layout->depth - slab * SLAB),
                .column = column,
                .width = sn__panel_width(layout, column)};
}

static bool plan(sn__op *op) {
  const sn__winograd_pack *p = op->params;
  const int64_t count = sn__size_add(sn__winograd_counted_at(p), p->layout.depth);
  const int64_t units = sn__panel_count(&p->layout) * slab_count(&p->layout);
  const int64_t notes = slab_count(&p->layout) * padded_columns(&p->layout);
  op->scratch_bytes = (int64_t)sizeof(float) * SN__WINOGRAD_TAPS * SLAB * p->layout.panel;
  op->workspace_bytes = notes * (int64_t)sizeof(int32_t);
  sn__op_stage(op, units, 2 * (double)count / (double)units);
  sn__op_stage(op, 1, (double)(SLAB * notes));
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(count));
}

/* The place of a unit's filter `j` among the weights as they were given. */
static int64_t given_at(const sn__winograd_pack *p, const unit *u, int64_t j) {
  return p->from.origin + (u->column + j) * p->from.out + u->channel * p->from.in;
}

/* The place of a unit's first row for one tap, in the packed result. */
static int64_t plain_at(const sn__winograd_pack *p, const unit *u, int64_t tap) {
  const int64_t depth = p->layout.depth;
  return sn__winograd_plain_at(p) + u->column * SN__WINOGRAD_TAPS * depth +
         (tap * depth + u->channel) * u->width;
}

/* Copies a unit's weights in the order [tap][channel][column]. */
static void gather(const sn__winograd_pack *p, const unit *u, const float *weights, float *taps) {
  const int64_t count = u->channels * u->width, columns = sn__min(u->width, p->layout.columns - u->column);
  if (columns < u->width) memset(taps, 0, (size_t)(SN__WINOGRAD_TAPS * count) * sizeof *taps);
  for (int64_t j = 0; j < columns; j++) {
    const float *filter = weights + given_at(p, u, j);
    for (int64_t c = 0; c < u->channels; c++)
      for (int64_t tap = 0; tap < SN__WINOGRAD_TAPS; tap++)
        taps[tap * count + c * u->width + j] = filter[c * p->from.in + tap * p->from.tap];
  }
}

static void pack(const sn__tile *tile, const sn__winograd_pack *p, const unit *u) {
  const sn__gemm_layout *layout = &p->layout;
  const sn__winograd_kernels *kernels = sn__winograd_kernels_for((sn__isa)layout->isa);
  const int64_t count = u->channels * u->width;
  float *taps = tile->scratch, *packed = tile->out[0];
  int32_t *notes = tile->workspace;
  gather(p, u, tile->in[0], taps);
  kernels->forms[p->form].filters(packed + u->column * layout->depth + u->channel * u->width,
                                  sn__gemm_packed_count(layout), taps, count);
  for (int64_t tap = 0; tap < SN__WINOGRAD_TAPS; tap++)
    memcpy(packed + plain_at(p, u, tap), taps + tap * count, (size_t)count * sizeof *taps);
  kernels->traits(notes + u->slab * padded_columns(layout) + u->column, taps, u->channels, u->width);
}

/* What one filter holds, over all its channels. It is 0 for a filter of zeros, which sums to zero either way.
 */
static int32_t traits_of(const sn__gemm_layout *layout, const int32_t *notes, int64_t filter) {
  const int64_t stride = padded_columns(layout);
  int32_t traits = 0;
  for (int64_t slab = 0; slab < slab_count(layout); slab++) traits |= notes[slab * stride + filter];
  return traits;
}

static bool has_unsuited_filters(const sn__gemm_layout *layout, const int32_t *notes) {
  const int32_t all_taps = SN__USES_CHANNEL - SN__USES_TAP;
  int64_t filters = 0, counters = 0;
  for (int64_t j = 0; j < layout->columns; j++) {
    const int32_t traits = traits_of(layout, notes, j);
    if (traits & SN__HAS_HUGE) return true;
    if (traits == 0) continue;
    if ((traits & all_taps) != all_taps) return true;
    const bool both_signs = traits & SN__HAS_POSITIVE && traits & SN__HAS_NEGATIVE;
    filters++;
    counters += !both_signs || !(traits & SN__HAS_FRACTION);
  }
  return counters > 0 && counters * FILTERS_PER_COUNTER >= filters;
}

/* Marks the channels that every filter uses, and returns their number. */
static int64_t mark_common_channels(const sn__gemm_layout *layout, const int32_t *notes, float *counted) {
  const int64_t stride = padded_columns(layout);
  int64_t common = layout->depth;
  for (int64_t c = 0; c < layout->depth; c++) counted[c] = 1;
  for (int64_t j = 0; j < layout->columns; j++) {
    if (traits_of(layout, notes, j) == 0) continue;
    for (int64_t c = 0; c < layout->depth; c++) {
      if (notes[c / SLAB * stride + j] & SN__USES_CHANNEL << c % SLAB) continue;
      common -= counted[c] != 0;
      counted[c] = 0;
    }
  }
  return common;
}

static void judge(const sn__winograd_pack *p, const int32_t *notes, float *packed) {
  const int64_t common = mark_common_channels(&p->layout, notes, packed + sn__winograd_counted_at(p));
  packed[sn__winograd_verdict_at(p)] =
      common * CHANNELS_PER_COMMON < p->layout.depth || has_unsuited_filters(&p->layout, notes);
}

static void run(const sn__tile *tile) {
  const sn__winograd_pack *p = tile->op->params;
  if (tile->stage == 1) {
    judge(p, tile->workspace, tile->out[0]);
    return;
  }
  for (int64_t index = tile->begin; index < tile->end; index++) {
    const unit u = unit_at(&p->layout, index);
    pack(tile, p, &u);
  }
}

static void unpack(const sn__tile *tile) {
  const sn__winograd_pack *p = tile->op->params;
  for (int64_t index = tile->begin; tile->stage == 0 && index < tile->end; index++) {
    const unit u = unit_at(&p->layout, index);
    const int64_t columns = sn__min(u.width, p->layout.columns - u.column);
    for (int64_t tap = 0; tap < SN__WINOGRAD_TAPS; tap++) {
      const float *rows = (const float *)tile->in[0] + plain_at(p, &u, tap);
      for (int64_t j = 0; j < columns; j++) {
        float *filter = (float *)tile->out[0] + given_at(p, &u, j) + tap * p->from.tap;
        for (int64_t c = 0; c < u.channels; c++) filter[c * p->from.in] = rows[c * u.width + j];
      }
    }
  }
}

const sn__op_class sn__winograd_pack_class = {
    .name = "conv.pack_winograd", .flags = SN__OP_PACKS, .plan = plan, .run = run, .unpack = unpack};
