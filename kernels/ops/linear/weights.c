#include "kernels/ops/linear/weights.h"
#include "kernels/dispatch/cast.h"
#include "kernels/simd/move.h"

#include <string.h>

/* A unit is some rows of some neighbouring panels. It is long along the rows of the source, so that it reads
 * whole cache lines in runs that the hardware can follow, and each panel's part stays in L1. */
enum { UNIT_DEPTH = 64, UNIT_COLUMNS = 768, TRANSPOSED_DEPTH = 256 };

static int64_t unit_depth(const sn__packed_matrices *p) {
  return p->transposed ? TRANSPOSED_DEPTH : UNIT_DEPTH;
}

static int64_t unit_columns(const sn__packed_matrices *p) {
  return p->transposed ? p->layout.panel : sn__round_up(UNIT_COLUMNS, p->layout.panel);
}

static bool plan(sn__op *op) {
  const sn__packed_matrices *p = op->params;
  const sn__gemm_layout *layout = &p->layout;
  const int64_t units =
      sn__ceil_div(layout->depth, unit_depth(p)) * sn__ceil_div(layout->columns, unit_columns(p));
  if (op->in[0].dtype != sn__stored_type(layout->storage))
    op->scratch_bytes = unit_depth(p) * layout->panel * (int64_t)sizeof(float);
  sn__op_stage(op, p->matrices * units,
               (double)(sn__min(unit_depth(p), layout->depth) * sn__min(unit_columns(p), layout->columns)));
  return sn__op_output(op, 0, SN_F32, SN_SHAPE(p->matrices, sn__gemm_packed_count(layout)));
}

/* Some rows of one panel. */
typedef struct part {
  int64_t original, packed; /* where it starts: in elements, and in floats */
  int64_t rows, columns, width;
} part;

static void for_each_part(const sn__tile *tile, void (*move)(const sn__tile *, const part *)) {
  const sn__packed_matrices *p = tile->op->params;
  const sn__gemm_layout *layout = &p->layout;
  const int64_t down = sn__ceil_div(layout->depth, unit_depth(p)),
                across = sn__ceil_div(layout->columns, unit_columns(p));
  for (int64_t unit = tile->begin; unit < tile->end; unit++) {
    const int64_t matrix = unit / down / across, k = unit % down * unit_depth(p);
    const int64_t begin = unit / down % across * unit_columns(p),
                  end = sn__min(begin + unit_columns(p), layout->columns);
    for (int64_t j = begin; j < end; j += layout->panel) {
      const int64_t width = sn__panel_width(layout, j);
      const int64_t within = p->transposed ? j * layout->depth + k : k * layout->columns + j;
      move(tile, &(part){.original = matrix * layout->depth * layout->columns + within,
                         .packed = matrix * sn__gemm_packed_count(layout) +
                                   sn__gemm_floats(layout, j * layout->depth + k * width),
                         .rows = sn__min(unit_depth(p), layout->depth - k),
                         .columns = sn__min(layout->panel, end - j),
                         .width = width});
    }
  }
}

/* From the original to a panel of the original's type. */
static sn__grid grid_of(const sn__op *op, const part *at) {
  const sn__packed_matrices *p = op->params;
  const int64_t size = (int64_t)sn_dtype_size(op->in[0].dtype);
  return (sn__grid){.rows = at->rows,
                    .columns = at->columns,
                    .item = size,
                    .to_row = at->width * size,
                    .to_column = size,
                    .from_row = (p->transposed ? 1 : p->layout.columns) * size,
                    .from_column = (p->transposed ? p->layout.depth : 1) * size};
}

static void pack_part(const sn__tile *tile, const part *at) {
  const sn__op *op = tile->op;
  const sn__packed_matrices *p = op->params;
  const sn_dtype given = op->in[0].dtype, stored = sn__stored_type(p->layout.storage);
  const sn__grid grid = grid_of(op, at);
  float *packed = (float *)tile->out[0] + at->packed;
  void *panel = given == stored ? packed : tile->scratch;
  if (at->columns < at->width) memset(panel, 0, (size_t)(grid.rows * grid.to_row));
  sn__move_kernels_for(op->isa)->copy(panel, (const char *)tile->in[0] + at->original * grid.item, &grid);
  if (given != stored) sn__convert(op->isa, packed, stored, panel, given, at->rows * at->width);
}

static void unpack_part(const sn__tile *tile, const part *at) {
  const sn__op *op = tile->op;
  const sn__packed_matrices *p = op->params;
  const sn_dtype given = op->in[0].dtype, stored = sn__stored_type(p->layout.storage);
  const sn__grid out = sn__grid_reversed(grid_of(op, at));
  const void *panel = (const float *)tile->in[0] + at->packed;
  if (given != stored) {
    sn__convert(op->isa, tile->scratch, given, panel, stored, at->rows * at->width);
    panel = tile->scratch;
  }
  sn__move_kernels_for(op->isa)->copy((char *)tile->out[0] + at->original * out.item, panel, &out);
}

static void pack(const sn__tile *tile) {
  for_each_part(tile, pack_part);
}

static void unpack(const sn__tile *tile) {
  for_each_part(tile, unpack_part);
}

const sn__op_class sn__packed_matrices_class = {
    .name = "matmul.pack", .flags = SN__OP_PACKS, .plan = plan, .run = pack, .unpack = unpack};
