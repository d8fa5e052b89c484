/* Naive matrix products. Each result has the type of the first operand. */
#ifndef TESTS_REFERENCE_LINEAR_H
#define TESTS_REFERENCE_LINEAR_H

#include "tests/reference/array.h"

array reference_matmul(array a, array b, bool transpose_a, bool transpose_b, double alpha);

/* x + scale * addend, which broadcasts to x or is NO_ARRAY. */
array reference_add_scaled(array x, array addend, double scale);

/* The equation has an arrow, and only small letters. A size of 1 broadcasts. */
array reference_einsum(const char *equation, const array *operands, int count);

#endif
