/* The signal family's parts. A transform expands into one direct FFT where its length allows, and otherwise
 * into several, with products between them. Its tables are ops too, which a model folds. */
#ifndef SN_KERNELS_OPS_SIGNAL_SIGNAL_H
#define SN_KERNELS_OPS_SIGNAL_SIGNAL_H

#include "kernels/dispatch/op.h"

#include <sennet/ops/signal.h>

typedef struct sn__complex {
  double re, im;
} sn__complex;

/* Where a set of signals lies in a tensor, in elements. Component c of sample j of member m of group g is at
 * g * group + m * member + j * sample + c. */
typedef struct sn__signal_layout {
  int64_t group, member, sample;
  int64_t samples;    /* a source is zero past these, and a result has only these */
  int64_t components; /* a source of 1 is real, and a result of 1 drops the imaginary part */
} sn__signal_layout;

/* Signals of an f32 or f64 tensor, and where something made from each is to go in a new tensor of `shape`. */
typedef struct sn__signals {
  int64_t groups, members;
  sn__signal_layout from, to;
  sn_shape shape;
} sn__signals;

typedef struct sn__transform {
  sn__signals signals;
  int64_t length;
  bool inverse;
  bool from_one_side; /* the source is the lower half of a real signal's spectrum */
} sn__transform;

/* Whether sn__direct_fft can do it. */
bool sn__is_direct(const sn__transform *transform);

/* The least factor of n that one pass can take, or 0 if it has none. */
int sn__fft_radix(int64_t n);

/* Transforms each signal within one tile, after multiplying it by `window` unless that is NULL. */
sn_tensor *sn__direct_fft(sn_scope *scope, sn_tensor *x, sn_tensor *window, const sn__transform *transform);

/* A copy of each signal, times `scale` and `window`, which may be NULL. */
typedef struct sn__signal_copy {
  sn__signals signals;
  double scale;
  bool conjugates;
  bool from_one_side; /* samples past the middle are the conjugates of those before it */
} sn__signal_copy;

sn_tensor *sn__copy_signals(sn_scope *scope, sn_tensor *x, sn_tensor *window, const sn__signal_copy *copy);

/* Each row of complex numbers, cut or padded with zeros to a new length, times `scale` and a row of factors.
 */
typedef struct sn__modulation {
  int64_t rows, from_length, to_length;
  double scale;
  bool conjugates_source, conjugates_result;
} sn__modulation;

sn_tensor *sn__modulate(sn_scope *scope, sn_tensor *x, sn_tensor *factors, const sn__modulation *modulation);

/* Tables of complex numbers on the unit circle. */
typedef enum sn__roots_kind {
  SN__ROOTS,        /* exp(-2 pi i j / n), for j < n */
  SN__TWIDDLES,     /* exp(-2 pi i j k / n), for j < n / width and then k < width */
  SN__CHIRP,        /* exp(-pi i j^2 / n), for j < n */
  SN__CHIRP_FILTER, /* its conjugate for -n < j < n, wrapped around `width` places that are otherwise zero */
} sn__roots_kind;

sn_tensor *sn__roots(sn_scope *scope, sn_dtype dtype, sn__roots_kind kind, int64_t n, int64_t width);

/* terms[0] - terms[1] cos t + terms[2] cos 2t. */
sn_tensor *sn__cosine_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic,
                             const double terms[3]);

#endif
