#include "kernels/ops/int8/winograd_weights.h"
#include "kernels/simd/int8_winograd.h"

#include <string.h>

sn__int8_points sn__int8_points_for(sn__isa isa, int side, int64_t channels, int64_t filters) {
  sn__int8_points p = {.side = side,
                       .count = (side + 2) * (side + 2),
                       .columns = sn__int8_winograd_kernels_for(isa)->columns,
                       .slices = sn__ceil_div(channels, sn__int8_winograd_depth(side))};
  p.panels = sn__ceil_div(filters, p.columns);
  p.slice = sn__round_up(sn__ceil_div(channels, p.slices), 2);
  p.panel_bytes = sn__int8_slice_offset(&p, 0, p.slices);
  return p;
}

static bool plan(sn__op *op) {
  const sn__int8_points *p = op->params;
  sn__op_stage(op, p->panels, 3 * (double)p->panel_bytes);
  return sn__op_output(op, 0, SN_U8, SN_SHAPE(sn__size_mul(p->panels, p->panel_bytes)));
}

/* Where point 0 of one filter and channel is, in bytes. */
static int64_t place_of(const sn__int8_points *p, int64_t panel, int64_t column, int64_t channel) {
  const int64_t k = channel % p->slice;
  return sn__int8_slice_offset(p, panel, channel / p->slice) +
         ((k / 2 * p->columns + column) * 2 + k % 2) * 2;
}

/* Points are counted down each column in turn. Returns the sum of the signed codes. */
static int32_t transform(const sn__int8_points *p, int16_t *points, const uint8_t *codes, sn_dtype dtype) {
  const int8_t(*g)[3] = sn__int8_winograd_filter((int)p->side);
  int32_t taps[9], sum = 0;
  for (int i = 0; i < 9; i++) {
    taps[i] = (codes[i] ^ sn__sign_bit(dtype)) - 128;
    sum += taps[i];
  }
  for (int64_t x = 0; x < p->side + 2; x++) {
    int32_t column[3];
    for (int row = 0; row < 3; row++)
      column[row] = g[x][0] * taps[3 * row] + g[x][1] * taps[3 * row + 1] + g[x][2] * taps[3 * row + 2];
    for (int64_t y = 0; y < p->side + 2; y++, points += p->slice * p->columns)
      *points = (int16_t)(g[y][0] * column[0] + g[y][1] * column[1] + g[y][2] * column[2]);
  }
  return sum;
}

static void pack(const sn__tile *tile) {
  const sn__int8_points *p = tile->op->params;
  const sn__operand *w = &tile->op->in[0];
  const int64_t filters = w->shape.dims[0], channels = w->shape.dims[1];
  char *packed = tile->out[0];
  for (int64_t panel = tile->begin; panel < tile->end; panel++) {
    uint32_t *sums = memset(packed + panel * p->panel_bytes, 0, (size_t)p->panel_bytes);
    const int64_t first = panel * p->columns, columns = sn__min(p->columns, filters - first);
    for (int64_t channel = 0; channel < channels; channel++) {
      int16_t *points = (void *)(packed + place_of(p, panel, 0, channel));
      for (int64_t column = 0; column < columns; column++) {
        const uint8_t *codes = (const uint8_t *)tile->in[0] + ((first + column) * channels + channel) * 9;
        sums[column] += (uint32_t)transform(p, points + 2 * column, codes, w->dtype);
      }
    }
  }
}

/* Three taps from the first, second and last of their points, which are multiples of the first tap, of the
 * sum of all, and of the last. */
static void recover(int side, int32_t taps[3], int32_t first, int32_t second, int32_t last) {
  const int8_t(*g)[3] = sn__int8_winograd_filter(side);
  taps[0] = first / g[0][0];
  taps[2] = last / g[side + 1][2];
  taps[1] = second / g[1][1] - taps[0] - taps[2];
}

static void transform_back(const sn__int8_points *p, uint8_t *codes, const int16_t *points, sn_dtype dtype) {
  const int side = (int)p->side, kept[] = {0, 1, side + 1};
  const int64_t apart = p->slice * p->columns;
  int32_t columns[3][3], taps[3];
  for (int i = 0; i < 3; i++) {
    const int16_t *down = points + kept[i] * (side + 2) * apart;
    recover(side, columns[i], down[0], down[apart], down[(side + 1) * apart]);
  }
  for (int row = 0; row < 3; row++) {
    recover(side, taps, columns[0][row], columns[1][row], columns[2][row]);
    for (int i = 0; i < 3; i++) codes[3 * row + i] = (uint8_t)((taps[i] + 128) ^ sn__sign_bit(dtype));
  }
}

static void unpack(const sn__tile *tile) {
  const sn__int8_points *p = tile->op->params;
  const sn__operand *w = &tile->op->in[0];
  const int64_t channels = w->shape.dims[1], end = sn__min(tile->end * p->columns, w->shape.dims[0]);
  for (int64_t filter = tile->begin * p->columns; filter < end; filter++) {
    for (int64_t channel = 0; channel < channels; channel++) {
      const void *points =
          (const char *)tile->in[0] + place_of(p, filter / p->columns, filter % p->columns, channel);
      transform_back(p, (uint8_t *)tile->out[0] + (filter * channels + channel) * 9, points, w->dtype);
    }
  }
}

const sn__op_class sn__int8_points_class = {
    .name = "pack.quantised_winograd", .flags = SN__OP_PACKS, .plan = plan, .run = pack, .unpack = unpack};
