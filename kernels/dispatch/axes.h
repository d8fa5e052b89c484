/* Lists of axes: checking them, and following them through a transpose. */
#ifndef SN_KERNELS_DISPATCH_AXES_H
#define SN_KERNELS_DISPATCH_AXES_H

#include "kernels/dispatch/op.h"

/* Brings each of `axes` into [0, rank), and sets its bit in `mask`. Refuses one that is out of range or is
 * named twice. */
bool sn__resolve_axes(sn__op *op, sn_axes *axes, int rank, unsigned *mask);

/* Where a valid axis, which may count from the end, lies after a transpose. */
static inline int sn__permuted_axis(const sn_axes *perm, int axis) {
  if (axis < 0) axis += perm->count;
  int place = 0;
  while (perm->axes[place] != axis) place++;
  return place;
}

/* Reorders a list that has an entry for each axis. */
void sn__permute_list(int64_t list[SN_MAX_RANK], const sn_axes *perm);

/* Refuses a shape from a caller whose rank is out of range, or that has a size below `lowest`. */
bool sn__check_sizes(sn__op *op, const char *name, const sn_shape *shape, int64_t lowest);

#endif
