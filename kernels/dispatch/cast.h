/* The two ops that dispatch itself chains around others: the cast, which widens and narrows, and the copy. */
#ifndef SN_KERNELS_DISPATCH_CAST_H
#define SN_KERNELS_DISPATCH_CAST_H

#include "kernels/dispatch/op.h"

/* Its parameter is the sn_dtype of the result. */
extern const sn__op_class sn__cast_class;
extern const sn__op_class sn__copy_class;

/* convert.c */

/* Converts `count` elements on this thread, as sn_cast does. */
void sn__convert(sn__isa isa, void *to, sn_dtype to_type, const void *from, sn_dtype from_type,
                 int64_t count);

/* About what that takes for each element. */
double sn__convert_cycles(sn__isa isa, sn_dtype to_type, sn_dtype from_type);

/* Whether a half type holds every one of the values exactly. */
bool sn__fits_half(const float *values, int64_t count, sn_dtype half);

/* SN_BF16 or SN_F16 if that holds every one of the values exactly, and otherwise SN_DTYPE_NONE. */
sn_dtype sn__half_that_fits(const float *values, int64_t count);

#endif
