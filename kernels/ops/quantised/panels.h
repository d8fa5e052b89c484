/* How a matrix of 8-bit codes is packed for the microkernel of kernels/simd/igemm.h.
 *
 * Panels of columns lie one after another, and the last may be narrower. Each starts with the i32 sums of its
 * columns, and goes on with its codes. Nothing here has state. */
#ifndef SN_KERNELS_OPS_QUANTISED_PANELS_H
#define SN_KERNELS_OPS_QUANTISED_PANELS_H

#include "kernels/dispatch/op.h"
#include "kernels/simd/igemm.h"

/* The instruction set of an op's integer products. */
sn__integer_isa sn__op_integer_isa(const sn__op *op);

/* Plain data with no padding, which can be part of a pack op's key. */
typedef struct sn__panels {
  int64_t taps, depth, columns; /* as in the source: `depth` is one tap's, before it is padded */
  int32_t isa;                  /* an sn__integer_isa */
  int16_t is_signed;            /* whether the source is i8 or u8 */
  int16_t is_small;             /* whether it is packed for the kernels' `for_small_codes` */
} sn__panels;

static inline const sn__igemm_kernels *sn__panels_kernels(const sn__panels *panels) {
  const sn__igemm_kernels *kernels = sn__igemm_kernels_for((sn__integer_isa)panels->isa);
  return panels->is_small ? kernels->for_small_codes : kernels;
}

/* One tap's depth, as the microkernel takes it. */
static inline int64_t sn__panels_depth(const sn__panels *panels) {
  const int64_t group = sn__panels_kernels(panels)->group;
  return (panels->depth + group - 1) & -group;
}

/* The size of the packed matrix, which is a multiple of 64. It saturates. */
int64_t sn__panels_bytes(const sn__panels *panels);

typedef struct sn__panel {
  int64_t columns;
  const int32_t *sums; /* of the signed codes of each column, with zeros up to a whole vector */
  const int8_t *codes;
} sn__panel;

/* The panel that starts at `column`, which is a multiple of the kernels' `panel`. */
sn__panel sn__panel_at(const sn__panels *panels, const void *packed, int64_t column);

/* The panel after a whole one, where `depth` is the padded depth of all taps, and `left` columns follow. */
static inline sn__panel sn__next_panel(const sn__igemm_kernels *kernels, sn__panel panel, int64_t depth,
                                       int64_t left) {
  const int32_t *sums = (const void *)(panel.codes + depth * kernels->panel);
  const int64_t columns = sn__min(left, kernels->panel);
  return (sn__panel){
      .columns = columns,
      .sums = sums,
      .codes = (const int8_t *)(sums + ((columns + kernels->lanes - 1) & -(int64_t)kernels->lanes))};
}

/* Code [t][k][j] of the source is at t * tap + k * depth + j * column. */
typedef struct sn__code_strides {
  int64_t tap, depth, column;
} sn__code_strides;

/* Packs the panel that starts at `column`. Both pointers are to whole matrices. */
void sn__panel_pack(const sn__panels *panels, void *packed, const void *source, sn__code_strides strides,
                    int64_t column);

/* The reverse. */
void sn__panel_unpack(const sn__panels *panels, const void *packed, void *source, sn__code_strides strides,
                      int64_t column);

#endif
