/* Convolution in many small square groups, as in ResNeXt and RegNet. kernels/simd/grouped.h has the method.
 */
#include "kernels/simd/grouped.h"
#include "kernels/ops/conv/band.h"

#include <math.h>

enum {
  TURNS = SN__GROUPED_TURNS,
  BLOCK = 64,        /* channels to a unit, whose staged input then stays near L1 */
  BAND_PIXELS = 256, /* enough rows that few are staged twice */
  MOST_TAPS = 128    /* which bounds a unit's cycles */
};

/* Packing. A unit is a vector of channels. */

typedef struct grouped_weights {
  sn__weight_strides from;
  int64_t channels, group, taps, lanes;
} grouped_weights;

static bool plan_weights(sn__op *op) {
  const grouped_weights *p = op->params;
  sn__op_stage(op, p->channels / p->lanes, 3 * (double)(p->lanes * p->group * p->taps));
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(op->in[0].count));
}

static void move_weights(const sn__tile *tile, bool unpacks) {
  const grouped_weights *p = tile->op->params;
  const float *from = tile->in[0];
  float *to = tile->out[0];
  for (int64_t c = tile->begin * p->lanes; c < tile->end * p->lanes; c++) {
    const int64_t lane = c % p->lanes, in = c % p->group;
    for (int64_t turn = 0; turn < p->group; turn++) {
      const int64_t given =
          p->from.origin + c / p->group * p->from.group + (in ^ turn) * p->from.out + in * p->from.in;
      const int64_t packed =
          (c - lane) * p->group * p->taps + (turn / TURNS * TURNS * p->taps + turn % TURNS) * p->lanes + lane;
      for (int64_t tap = 0; tap < p->taps; tap++) {
        const int64_t original = given + tap * p->from.tap, place = packed + tap * TURNS * p->lanes;
        to[unpacks ? original : place] = from[unpacks ? place : original];
      }
    }
  }
}

static void pack(const sn__tile *tile) {
  move_weights(tile, false);
}

static void unpack(const sn__tile *tile) {
  move_weights(tile, true);
}

static const sn__op_class weights_class = {
    .name = "conv.pack_grouped", .flags = SN__OP_PACKS, .plan = plan_weights, .run = pack, .unpack = unpack};

/* The convolution */

typedef struct grouped {
  sn__bands bands;
  sn__gemm_rows rows; /* all but their data */
  int64_t blocks;     /* units to a band */
} grouped;

static void run(const sn__conv *conv, const sn__conv_data *data, const sn__tile *tile) {
  const grouped *g = conv->plan;
  sn__grouped task = {.group = (int)conv->group_in, .x = g->rows, .pitch = data->pitch};
  const bool finishes = sn__conv_only_clamps(&data->epilogue, &task.low, &task.high);
  task.x.data = tile->scratch;
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const sn__band band = sn__band_at(&g->bands, &conv->geometry, unit / g->blocks);
    const int64_t first = unit % g->blocks * BLOCK;
    const sn__span channels = {first, sn__min(first + BLOCK, conv->out_channels)};
    sn__band_stage(conv, &g->bands, &band, data->x, channels, 1, tile->scratch);
    task.pixels = band.pixels;
    task.channels = channels.end - first;
    task.weights = data->w + first * conv->group_in * conv->geometry.taps;
    task.bias = data->epilogue.bias ? data->epilogue.bias + first : NULL;
    task.y = data->y + band.pixel * data->pitch + first;
    sn__grouped_kernels_for(conv->isa)->run(&task);
    if (!finishes) sn__conv_finish(conv, data, band.pixel, band.pixels, channels);
  }
}

bool sn__conv_has_small_groups(const sn__conv *conv) {
  const int64_t lanes = sn__grouped_kernels_for(conv->isa)->lanes, group = conv->group_in;
  return conv->groups > 1 && group == conv->group_out && group >= TURNS && lanes % group == 0 &&
         conv->out_channels % lanes == 0 && conv->geometry.taps > 1 && conv->geometry.taps <= MOST_TAPS;
}

bool sn__conv_plan_grouped(sn__op *op, sn__conv *conv) {
  grouped *g = sn__op_table(op, 1, sizeof *g);
  if (!g) return false;
  const int64_t taps = conv->geometry.taps, block = sn__min(BLOCK, conv->out_channels);
  *g = (grouped){.bands = sn__bands_cut(conv, BAND_PIXELS, op->threads),
                 .blocks = sn__ceil_div(conv->out_channels, BLOCK)};
  sn__bands_stage(&g->bands, &conv->geometry, block);
  const int64_t pixels = g->bands.axes[SN__HEIGHT].outputs * g->bands.axes[SN__WIDTH].outputs;
  sn__op_stage(op, g->bands.count * g->blocks,
               (double)(pixels * block) * ((double)((taps + 3) * conv->group_in) / SN__PRODUCTS_PER_CYCLE +
                                           conv->epilogue_cycles) +
                   (double)g->bands.staged_count / 4);
  op->scratch_bytes = sn__size_mul(g->bands.staged_count, sizeof(float));
  op->name = "conv.grouped";
  conv->plan = g;
  conv->run = run;
  const grouped_weights weights = {.from = conv->weights,
                                   .channels = conv->out_channels,
                                   .group = conv->group_in,
                                   .taps = taps,
                                   .lanes = sn__grouped_kernels_for(op->isa)->lanes};
  return sn__bands_list_rows(op, &g->bands, 0, &g->rows) &&
         sn__bands_list_taps(op, &g->bands, &conv->geometry, conv->geometry.axes[SN__WIDTH].kernel,
                             &g->rows) &&
         sn__op_pack(op, SN__CONV_W, &weights_class, &weights, sizeof weights);
}
