/* The reductions' classes and parameters. */
#ifndef SN_KERNELS_OPS_REDUCE_REDUCE_H
#define SN_KERNELS_OPS_REDUCE_REDUCE_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/reduce.h>

typedef struct sn__reduce_params {
  int code;     /* of the class's family: an sn_reduce_op for sn__reduce_class, and so on */
  sn_axes axes; /* as the caller gave them; sn__reduced_axes resolves them */
  bool keep_dims;
  bool empty_is_none; /* an empty `axes` reduces no axis, and not all of them */
  bool last;          /* index reductions alone */
  bool corrected;     /* statistics alone */
} sn__reduce_params;

/* Each takes sn__reduce_params. The input is x, or a and b for the last two. */
extern const sn__op_class sn__reduce_class, sn__index_reduce_class, sn__statistic_class;
extern const sn__op_class sn__pair_reduce_class, sn__all_pairs_class;

/* The axes that `params` reduces in a tensor of `rank`, as SN__BIT(axis) each, or rejects the op. */
bool sn__reduced_axes(sn__op *op, const sn__reduce_params *params, int rank, uint32_t *axes);

/* Checks the code and the types of a reduction of two, and names the op. */
bool sn__check_pair(sn__op *op);

typedef enum sn__scan_kind {
  SN__SCAN_SUM,
  SN__SCAN_PRODUCT,
  SN__SCAN_LOG_SUM_EXP,
  SN__SCAN_KINDS
} sn__scan_kind;

typedef struct sn__cumsum_params {
  sn__scan_kind kind;
  int axis;
  bool exclusive, reverse;
} sn__cumsum_params;

extern const sn__op_class sn__cumsum_class;

#endif
