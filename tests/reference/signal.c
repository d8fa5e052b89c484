#include "tests/reference/signal.h"

#include <complex.h>
#include <math.h>

static double complex sample(array x, int64_t *at, int axis, int64_t j) {
  if (j >= x.shape.dims[axis]) return 0;
  at[axis] = j;
  at[x.shape.rank - 1] = 0;
  const double *parts = x.data + array_index(&x.shape, at);
  return parts[0] + (x.shape.dims[x.shape.rank - 1] == 2 ? parts[1] : 0) * I;
}

array reference_dft(array x, int axis, const sn_dft_options *options) {
  int64_t n = options->length;
  int last = x.shape.rank - 1;
  bool to_real = options->inverse && options->one_sided;
  sn_shape shape = x.shape;
  shape.dims[axis] = options->one_sided && !options->inverse ? n / 2 + 1 : n;
  shape.dims[last] = to_real ? 1 : 2;
  array y = array_zeros(x.dtype, shape);
  double complex *roots = test_alloc((size_t)n * sizeof *roots);
  for (int64_t j = 0; j < n; j++)
    roots[j] = cexp((options->inverse ? 2 : -2) * M_PI * I * (double)j / (double)n);

  for (int64_t i = 0; i < y.count; i += shape.dims[last]) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&shape, i, at);
    int64_t k = at[axis];
    double complex sum = 0;
    for (int64_t j = 0; j < n; j++)
      sum += roots[j * k % n] *
             (to_real && j > n / 2 ? conj(sample(x, at, axis, n - j)) : sample(x, at, axis, j));
    if (options->inverse) sum /= (double)n;
    y.data[i] = creal(sum);
    if (!to_real) y.data[i + 1] = cimag(sum);
  }
  return y;
}

array reference_stft(array signal, array window, int64_t frame_length, int64_t step, bool two_sided) {
  const int64_t *dims = signal.shape.dims;
  array frames = array_zeros(signal.dtype,
                             SN_SHAPE(dims[0], (dims[1] - frame_length) / step + 1, frame_length, dims[2]));
  for (int64_t i = 0; i < frames.count; i++) {
    int64_t at[SN_MAX_RANK];
    array_coordinates(&frames.shape, i, at);
    frames.data[i] = signal.data[(at[0] * dims[1] + at[1] * step + at[2]) * dims[2] + at[3]];
    if (window.data) frames.data[i] *= window.data[at[2]];
  }
  return reference_dft(frames, 2, &(sn_dft_options){.length = frame_length, .one_sided = !two_sided});
}
