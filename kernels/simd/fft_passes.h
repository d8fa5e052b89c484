/* The kernels of fft.h, for a source that has defined `scalar`, `vector` and `multiply_add`.
 *
 * This is Stockham's form of the mixed-radix FFT: each pass goes from one buffer to the other, and the result
 * comes out in order. The inverse is the conjugate of the transform of the conjugate. */
#ifndef SN_KERNELS_SIMD_FFT_PASSES_H
#define SN_KERNELS_SIMD_FFT_PASSES_H

#include "kernels/simd/fft.h"

typedef struct number {
  vector re, im;
} number;

typedef struct root {
  scalar re, im;
} root;

INLINE number plus(number a, number b) {
  return (number){a.re + b.re, a.im + b.im};
}

INLINE number minus(number a, number b) {
  return (number){a.re - b.re, a.im - b.im};
}

INLINE number conjugate(number a) {
  return (number){a.re, -a.im};
}

INLINE number times_i(number a) {
  return (number){-a.im, a.re};
}

INLINE number scaled(number a, scalar factor) {
  return (number){a.re * factor, a.im * factor};
}

INLINE number add_scaled(number sum, number a, scalar factor) {
  return (number){multiply_add(a.re, factor, sum.re), multiply_add(a.im, factor, sum.im)};
}

INLINE number rotated(number a, root w) {
  return (number){multiply_add(a.im, -w.im, a.re * w.re), multiply_add(a.re, w.im, a.im * w.re)};
}

/* One butterfly's operands. Input j is from[j * span], and result k is to[k * stride]. */
typedef struct butterfly {
  number *to;
  const number *from;
  int64_t stride, span;
  const root *roots;
  int64_t turn;    /* root j * turn is exp(-2 pi i j / radix) */
  int64_t twiddle; /* result k is multiplied by root k * twiddle */
} butterfly;

INLINE void put(const butterfly *b, int k, number value, bool twiddles) {
  b->to[k * b->stride] = twiddles && k ? rotated(value, b->roots[k * b->twiddle]) : value;
}

INLINE void radix_2(const butterfly *b, bool twiddles) {
  number x0 = b->from[0], x1 = b->from[b->span];
  put(b, 0, plus(x0, x1), twiddles);
  put(b, 1, minus(x0, x1), twiddles);
}

INLINE void radix_4(const butterfly *b, bool twiddles) {
  number x0 = b->from[0], x1 = b->from[b->span], x2 = b->from[2 * b->span], x3 = b->from[3 * b->span];
  number even_sum = plus(x0, x2), even_difference = minus(x0, x2);
  number odd_sum = plus(x1, x3), odd_difference = times_i(minus(x1, x3));
  put(b, 0, plus(even_sum, odd_sum), twiddles);
  put(b, 1, minus(even_difference, odd_difference), twiddles);
  put(b, 2, minus(even_sum, odd_sum), twiddles);
  put(b, 3, plus(even_difference, odd_difference), twiddles);
}

/* Inputs j and radix - j meet the same cosine and opposite sines, and so do results k and radix - k. */
INLINE void radix_odd(const butterfly *b, int radix, bool twiddles) {
  number sums[SN__FFT_LARGEST_RADIX / 2 + 1], differences[SN__FFT_LARGEST_RADIX / 2 + 1];
  number first = b->from[0], total = first;
  for (int j = 1; j <= radix / 2; j++) {
    number low = b->from[j * b->span], high = b->from[(radix - j) * b->span];
    sums[j] = plus(low, high);
    differences[j] = minus(low, high);
    total = plus(total, sums[j]);
  }
  put(b, 0, total, twiddles);
  for (int k = 1; k <= radix / 2; k++) {
    number cosines = first, sines = {0};
    for (int j = 1, angle = k; j <= radix / 2; j++) {
      root w = b->roots[angle * b->turn];
      cosines = add_scaled(cosines, sums[j], w.re);
      sines = add_scaled(sines, differences[j], w.im);
      angle += angle + k < radix ? k : k - radix;
    }
    put(b, k, plus(cosines, times_i(sines)), twiddles);
    put(b, radix - k, minus(cosines, times_i(sines)), twiddles);
  }
}

INLINE void butterflies(butterfly b, int radix, bool twiddles) {
  for (int64_t i = 0; i < b.stride; i++, b.from++, b.to++) {
    if (radix == 2)
      radix_2(&b, twiddles);
    else if (radix == 4)
      radix_4(&b, twiddles);
    else
      radix_odd(&b, radix, twiddles);
  }
}

/* Splits each of `stride` interleaved transforms into `radix` shorter ones. The table has `root_step` roots
 * for each of the `length` numbers. */
INLINE void pass(number *restrict to, const number *restrict from, const root *restrict roots, int64_t length,
                 int64_t stride, int64_t root_step, int radix) {
  int64_t span = length / radix;
  butterfly b = {
      .to = to, .from = from, .stride = stride, .span = span, .roots = roots, .turn = span * root_step};
  butterflies(b, radix, false);
  for (int64_t at = stride; at < span; at += stride) {
    b.from = from + at;
    b.to = to + at * radix;
    b.twiddle = at * root_step;
    butterflies(b, radix, true);
  }
}

static number *run_passes(const sn__fft *fft, const root *roots, number *from, number *to) {
  int64_t root_step = fft->form == SN__FFT_COMPLEX ? 1 : 2, length = fft->length / root_step, stride = 1;
  for (int i = 0; i < fft->passes; i++) {
    int radix = fft->radices[i];
    switch (radix) {
    case 2: pass(to, from, roots, length, stride, root_step, 2); break;
    case 3: pass(to, from, roots, length, stride, root_step, 3); break;
    case 4: pass(to, from, roots, length, stride, root_step, 4); break;
    case 5: pass(to, from, roots, length, stride, root_step, 5); break;
    default: pass(to, from, roots, length, stride, root_step, radix); break;
    }
    stride *= radix;
    number *emptied = from;
    from = to;
    to = emptied;
  }
  return from;
}

/* With the even samples as real parts and the odd ones as imaginary parts, bins k and half - k of the short
 * transform hold the same two bins of the real signal's. This step takes either pair to the other, if the
 * way back starts and ends with conjugates. It leaves out bin 0. */
static void exchange_pairs(number *data, const root *roots, int64_t half) {
  for (int64_t k = 1; k <= half / 2; k++) {
    number low = scaled(data[k], 0.5F), high = scaled(conjugate(data[half - k]), 0.5F);
    number even = plus(low, high), odd = times_i(rotated(minus(low, high), roots[k]));
    data[k] = minus(even, odd);
    data[half - k] = conjugate(plus(even, odd));
  }
}

static void conjugate_all(number *data, int64_t count, scalar factor) {
  for (int64_t i = 0; i < count; i++) data[i] = scaled(conjugate(data[i]), factor);
}

static void *transform(const sn__fft *fft, const void *roots, void *data, void *spare) {
  int64_t count = fft->form == SN__FFT_COMPLEX ? fft->length : fft->length / 2;
  number *x = data;
  /* Dividing first keeps the sums as small as the result. */
  if (fft->inverse) conjugate_all(x, count + (fft->form == SN__FFT_FROM_BINS), 1 / (scalar)count);
  if (fft->form == SN__FFT_FROM_BINS) {
    x[0] = scaled((number){x[0].re + x[count].re, x[count].re - x[0].re}, 0.5F);
    exchange_pairs(x, roots, count);
  }
  number *y = run_passes(fft, roots, x, spare);
  if (fft->form == SN__FFT_TO_BINS) {
    y[count] = (number){y[0].re - y[0].im};
    y[0] = (number){y[0].re + y[0].im};
    exchange_pairs(y, roots, count);
  }
  if (fft->inverse) conjugate_all(y, count, 1);
  return y;
}

static void weigh(void *data, const void *window, int64_t count, int pitch, int components) {
  vector *x = data;
  const scalar *weights = window;
  for (int c = 0; c < components; c++)
    for (int64_t i = 0; i < count; i++) x[i * pitch + c] *= weights[i];
}

static void mirror(void *data, int64_t length) {
  number *x = data;
  for (int64_t k = length / 2 + 1; k < length; k++) x[k] = conjugate(x[length - k]);
}

static void multiply(void *to, const void *from, const void *factors, int64_t count, const double scales[3]) {
  root *restrict y = to;
  const root *restrict x = from, *restrict w = factors;
  const scalar re_scale = (scalar)scales[0], im_scale = (scalar)scales[1], sign = (scalar)scales[2];
  for (int64_t i = 0; i < count; i++) {
    scalar re = x[i].re * re_scale, im = x[i].im * im_scale;
    y[i].re = re * w[i].re - im * w[i].im;
    y[i].im = (re * w[i].im + im * w[i].re) * sign;
  }
}

#endif
