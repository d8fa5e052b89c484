#ifndef TESTS_REFERENCE_SIGNAL_H
#define TESTS_REFERENCE_SIGNAL_H

#include "tests/reference/array.h"

#include <sennet/ops/signal.h>

/* By the defining sum. The axis is not negative, and the options have a length. */
array reference_dft(array x, int axis, const sn_dft_options *options);

/* For a signal of rank 3. The window may be NO_ARRAY. */
array reference_stft(array signal, array window, int64_t frame_length, int64_t step, bool two_sided);

#endif
