/* The built-in f32 matrix multiply on raw pointers: C = activation(A * B + bias + residual).
 *
 * B is packed, and A is read in place, by a row stride or through a convolution's table of offsets. Nothing
 * here has state, allocates or starts threads: an op cuts C into blocks and calls sn__gemm for each. The bits
 * of an element depend on the layout and the number of taps, and never on how C is cut. */
#ifndef SN_KERNELS_GEMM_GEMM_H
#define SN_KERNELS_GEMM_GEMM_H

#include "kernels/simd/gemm.h"
#include "memory/shape.h"

#include <sennet/ops/elementwise.h>

/* How a depth x columns matrix B is packed: as panels of `panel` columns, one after another, each row-major.
 * The last may be narrower, and is padded with zeros to whole vectors. So the panel that starts at column j
 * starts at element j * depth. Elements are floats, or halves with two to a float. This is plain data with no
 * padding, and can be part of a pack op's key. */
typedef struct sn__gemm_layout {
  int64_t depth, columns; /* a convolution's depth is taps * channels, with channels innermost */
  int32_t panel;
  uint8_t isa; /* whose microkernels: few columns may suit narrower vectors than the CPU's */
  uint8_t activation_isa;
  uint16_t storage; /* an sn__gemm_storage */
} sn__gemm_layout;

sn__gemm_layout sn__gemm_layout_for(sn__isa isa, int64_t depth, int64_t columns);

/* Has B stored as halves, if `fits` is a half type that holds all of it and that pays. No result changes. */
sn__gemm_layout sn__gemm_layout_narrowed(sn__gemm_layout layout, sn_dtype fits);

/* The narrowest storage that is fast for weights that fit that type, which may be SN_DTYPE_NONE. */
sn__gemm_storage sn__gemm_storage_for(sn__isa isa, sn_dtype fits);

static inline sn_dtype sn__stored_type(sn__gemm_storage storage) {
  return storage == SN__STORED_F16 ? SN_F16 : storage == SN__STORED_BF16 ? SN_BF16 : SN_F32;
}

/* The floats that `elements` of a packed B take. */
static inline int64_t sn__gemm_floats(const sn__gemm_layout *layout, int64_t elements) {
  return layout->storage == SN__STORED_F32 ? elements : elements / 2;
}

/* The floats that a packed B takes. It saturates. Align them to 64 bytes, for speed. */
int64_t sn__gemm_packed_count(const sn__gemm_layout *layout);

static inline int64_t sn__panel_count(const sn__gemm_layout *layout) {
  return sn__ceil_div(layout->columns, layout->panel);
}

/* The elements in a row of the panel that starts at `column`. */
static inline int64_t sn__panel_width(const sn__gemm_layout *layout, int64_t column) {
  int64_t lanes = sn__gemm_kernels_for((sn__isa)layout->isa)->lanes;
  return sn__min(layout->panel, (layout->columns - column + lanes - 1) & -lanes);
}

/* The scratch that sn__gemm needs for up to `rows`, which is none unless B is stored as halves. */
int64_t sn__gemm_widening_bytes(const sn__gemm_layout *layout, int64_t rows);

/* Every register tile's height divides this, so it is the best multiple for the rows of a block. */
enum { SN__GEMM_ROW_STEP = 24 };

/* The fewest columns that keep the kernel busy with so many rows, in a way that shares out evenly. */
int64_t sn__gemm_column_step(const sn__gemm_layout *layout, int64_t rows, int threads);

/* Multiply-adds of f32 in a cycle, for estimates: two vectors of eight. */
enum { SN__PRODUCTS_PER_CYCLE = 16 };

/* About how many cycles `rows` x `columns` of C take, for sn__op_stage. */
double sn__gemm_cycles(const sn__gemm_layout *layout, int64_t rows, int64_t columns);

/* Part of B, anywhere in memory: B[depth_begin + k][j] is data[k * depth_stride + j * column_stride]. */
typedef struct sn__gemm_source {
  const float *data;
  int64_t depth_stride, column_stride;
  int64_t depth_begin, depth_count; /* all of the depth, or one tap of it */
} sn__gemm_source;

/* Packs columns [begin, end) of the source into their place in `packed`, which is the whole
 * packed B, of floats. `begin` is a multiple of the panel, and so is `end` unless it is the last column. */
void sn__gemm_pack(const sn__gemm_layout *layout, float *packed, const sn__gemm_source *source, int64_t begin,
                   int64_t end);

/* What follows the sum, in this order. Zero means none of it. Each pointer is to column 0 of the layout, and
 * `residual` is to the call's first row. Relu, relu6 and clip happen in registers, and any other activation
 * while the block is still in L1. */
typedef struct sn__epilogue {
  const float *bias;     /* one for each column */
  const float *residual; /* it may be C itself, to accumulate */
  int64_t residual_stride;
  sn_activation activation;
  const float *slope; /* PRelu's, one for each column, in place of the activation */
  /* A factor for each column, and `after_stride` floats on, a term to add. sn__epilogue_part leaves it out.
   */
  const float *after;
  int64_t after_stride;
  /* The columns that the residual has, if not all. Only sn__gemm and sn__epilogue_apply take it. */
  int64_t residual_columns;
  bool accumulates; /* C is added to the sum, before the residual; sn__epilogue_apply ignores it */
} sn__epilogue;

/* The epilogue of the columns from `column` on, for one part of a sum that is made in several. Every part but
 * the first continues from `c`, and only the last adds the residual and activates. */
sn__epilogue sn__epilogue_part(const sn__epilogue *whole, int64_t column, bool first, bool last,
                               const float *c);

typedef struct sn__gemm_task {
  const sn__gemm_layout *layout;
  const float *packed; /* the whole of B */
  int64_t b_stride; /* usually 0; otherwise B is not packed, but a matrix of whole vectors with this stride */
  sn__gemm_rows a;  /* from the first row to compute; `taps` divides the layout's depth */
  int64_t rows;
  int64_t begin, end; /* the columns to compute, cut as for sn__gemm_pack */
  float *c;           /* the first row to compute, at column 0 */
  int64_t c_stride;
  sn__epilogue epilogue;
  float *scratch; /* of sn__gemm_widening_bytes */
} sn__gemm_task;

/* Computes a block of any size, and blocks it for the caches. */
void sn__gemm(const sn__gemm_task *task);

/* A product whose B is used once, and so is not kept packed. */
typedef struct sn__gemm_unpacked_task {
  sn__isa isa;
  int64_t rows, columns, depth;
  const float *a, *b;
  int64_t a_stride;
  int64_t depth_stride, column_stride; /* B's */
  float *c;
  int64_t c_stride;
  sn__epilogue epilogue;
  float *scratch;
} sn__gemm_unpacked_task;

/* Up to this many rows, B is read too few times for packing to pay. */
enum { SN__GEMM_FEW_ROWS = 8 };

/* Reads B in place where there are few rows, and otherwise packs it into scratch a piece at a time. So its
 * bits do depend on how C is cut: cut by shape alone. */
void sn__gemm_unpacked(const sn__gemm_unpacked_task *task);

/* The floats of scratch for a task of at most this size. */
int64_t sn__gemm_scratch_count(int64_t depth, int64_t columns);

/* The epilogue alone, in place on columns [begin, end) of `c`, for sums that were made some other way. */
void sn__epilogue_apply(sn__isa isa, const sn__epilogue *epilogue, float *c, int64_t c_stride, int64_t rows,
                        int64_t begin, int64_t end);

#endif
