/* Fourier transforms, and the windows and mel filters that go with them.
 *
 * The last axis of a signal holds its components: one for real numbers, or two for the real and imaginary
 * parts. The transforms take f32, f16, bf16 and f64, and time in proportion to n log n for every length n up
 * to 2^29. Neighbouring signals or frames share a vector, but never a rounding error or a NaN.
 *
 * Like every op, these submit jobs and never block, on whichever thread has the scope. They borrow their
 * operands, and return a tensor that the scope owns, or NULL with the cause recorded in the scope. */
#ifndef SENNET_OPS_SIGNAL_H
#define SENNET_OPS_SIGNAL_H

#include <sennet/tensor.h>

SN_BEGIN_DECLS

typedef struct sn_dft_options {
  size_t size;
  /* n, to which the axis is cut or padded with zeros. By default it is the size of the axis, or for a
   * one-sided inverse 2 * (size - 1). */
  int64_t length;
  bool inverse; /* which divides by n */
  /* The spectrum has only bins 0 to n / 2, as suits a real signal. The inverse of that is real. */
  bool one_sided;
} sn_dft_options;

/* The discrete Fourier transform along any axis but the last: result[k] = sum(x[j] * exp(-2 pi i j k / n)).
 */
SN_API sn_tensor *sn_dft(sn_scope *scope, sn_tensor *x, int axis, const sn_dft_options *options);

typedef struct sn_stft_options {
  size_t size;
  bool two_sided; /* all the bins: as in ONNX, the default is one side here, and both for sn_dft */
} sn_stft_options;

/* The transform of each whole frame of `signal`, which is [batch, samples, components], or [batch, samples]
 * if real. Frames start `step` samples apart, and nothing is padded. Each is first multiplied by `window`,
 * unless that is NULL. A `frame_length` of 0 means the window's, or else the signal's. The result is
 * [batch, frames, bins, 2]. */
SN_API sn_tensor *sn_stft(sn_scope *scope, sn_tensor *signal, sn_tensor *window, int64_t frame_length,
                          int64_t step, const sn_stft_options *options);

/* Windows of any number type, with t = 2 pi j / (periodic ? length : length - 1). A periodic one suits an
 * STFT, and a symmetric one a filter. A symmetric window of one element is 1.
 *
 *   Hann      0.5 - 0.5 cos t
 *   Hamming   0.54 - 0.46 cos t
 *   Blackman  0.42 - 0.5 cos t + 0.08 cos 2t */
SN_API sn_tensor *sn_hann_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic);
SN_API sn_tensor *sn_hamming_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic);
SN_API sn_tensor *sn_blackman_window(sn_scope *scope, sn_dtype dtype, int64_t length, bool periodic);

/* The [dft_length / 2 + 1, bands] matrix that takes a one-sided spectrum to mel bands, as ONNX defines it:
 * triangles of height 1, evenly spaced in 2595 log10(1 + hertz / 700), with their corners on whole bins.
 * `high_hertz` has no default, and must be above `low_hertz`. */
SN_API sn_tensor *sn_mel_weights(sn_scope *scope, sn_dtype dtype, int64_t bands, int64_t dft_length,
                                 int64_t sample_rate, double low_hertz, double high_hertz);

SN_END_DECLS
#endif
