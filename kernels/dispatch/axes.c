#include "kernels/dispatch/axes.h"

#include <string.h>

bool sn__resolve_axes(sn__op *op, sn_axes *axes, int rank, unsigned *mask) {
  if (axes->count < 0 || axes->count > rank)
    return sn__reject(op, SN_ERROR_ARGUMENT, "%d axes are named, but the rank is %d", axes->count, rank);
  *mask = 0;
  for (int i = 0; i < axes->count; i++) {
    int *axis = &axes->axes[i];
    if (!sn__op_axis(op, *axis, rank, axis)) return false;
    if (*mask & SN__BIT(*axis)) return sn__reject(op, SN_ERROR_ARGUMENT, "axis %d is named twice", *axis);
    *mask |= SN__BIT(*axis);
  }
  return true;
}

void sn__permute_list(int64_t list[SN_MAX_RANK], const sn_axes *perm) {
  int64_t old[SN_MAX_RANK];
  memcpy(old, list, sizeof old);
  for (int i = 0; i < perm->count; i++) list[i] = old[perm->axes[i]];
}

bool sn__check_sizes(sn__op *op, const char *name, const sn_shape *shape, int64_t lowest) {
  if (shape->rank == -1) return sn__reject(op, SN_ERROR_SHAPE, "%s has rank -1, " SN__WHY_NO_RANK, name);
  if (shape->rank < 0 || shape->rank > SN_MAX_RANK)
    return sn__reject(op, SN_ERROR_LIMIT, "%s has rank %d, which is not from 0 to %d", name, shape->rank,
                      SN_MAX_RANK);
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] < lowest)
      return sn__reject(op, SN_ERROR_SHAPE, "%s has the negative size %" PRId64, name, shape->dims[i]);
  return true;
}
