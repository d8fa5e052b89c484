/* Fourier transforms of a vector's worth of signals at once, one in each lane.
 *
 * Data is a list of aligned vectors, each of which holds the same number of every signal. A complex number is
 * two of them, the real part first. No lane ever meets another. */
#ifndef SN_KERNELS_SIMD_FFT_H
#define SN_KERNELS_SIMD_FFT_H

#include "kernels/simd/isa.h"

#include <stdint.h>

enum {
  /* An odd radix p costs p multiply-adds for each number. Past this, Bluestein's convolution is cheaper. */
  SN__FFT_LARGEST_RADIX = 127,
  /* The longest complex transform. Its two buffers fill a second-level cache, and its time a tile. */
  SN__FFT_LONGEST = 4096,
  SN__FFT_MOST_PASSES = 12
};

/* For an even n, n real samples are transformed as n / 2 complex numbers. */
typedef enum sn__fft_form {
  SN__FFT_COMPLEX,  /* n numbers to n */
  SN__FFT_TO_BINS,  /* n real samples to bins 0 to n / 2 */
  SN__FFT_FROM_BINS /* and back */
} sn__fft_form;

typedef struct sn__fft {
  sn__fft_form form;
  bool inverse;
  int64_t length; /* n */
  int passes;
  uint8_t radices[SN__FFT_MOST_PASSES]; /* 2, 4 or odd; their product is n, or n / 2 for the real forms */
} sn__fft;

typedef struct sn__fft_kernels {
  int lanes;
  /* Multiplies `count` samples, which start `pitch` vectors apart and have `components` each, by a window. */
  void (*weigh)(void *data, const void *window, int64_t count, int pitch, int components);
  /* Fills in bins n / 2 + 1 to n - 1 of a real signal's spectrum from the others. */
  void (*mirror)(void *data, int64_t length);
  /* Works to and fro between two buffers, each with room for the longer of the source and the result, and
   * returns the one that has the result. `roots` holds exp(-2 pi i j / n) for j < n, as pairs of scalars. */
  void *(*transform)(const sn__fft *fft, const void *roots, void *data, void *spare);
  /* Unlike the others, on plain lists of complex numbers: y = x * factors, after multiplying the two parts of
   * x by the first two scales, and before multiplying the imaginary part of y by the third. */
  void (*multiply)(void *y, const void *x, const void *factors, int64_t count, const double scales[3]);
} sn__fft_kernels;

typedef sn__fft_kernels sn__fft_f64_kernels;

SN__DECLARE_KERNELS(sn__fft_kernels);
SN__DECLARE_KERNELS(sn__fft_f64_kernels);

#endif
