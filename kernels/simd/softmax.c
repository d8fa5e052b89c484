/* The maximum may miss a NaN: it reaches the sum through the exponentials, and from there every result. */
#include "kernels/simd/softmax.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"

#define LOWEST (-__builtin_inff())

/* A logarithm counts the greatest elements apart, since their terms of 1 would swallow tiny ones. This
 * returns what is left for the sum. */
INLINE vf without_ones(vf e, vf *ones) {
  const vf one = vf_select(e == 1, e, vf_zero());
  *ones += one;
  return e - one;
}

INLINE vf log_of_sum(vf ones, vf rest) {
  const vf excess = ones - 1 + rest;
  return vf_select(excess <= 1, vf_log1p_near(excess), vf_log(ones + rest));
}

/* Several rows share a vector, and each lane goes through the elements of its own row. */
static void short_rows(float *y, const float *x, int64_t rows, int length, bool logarithm) {
  int used = LANES / length * length;
  vi starts =
      __builtin_convertvector((__builtin_convertvector(vi_lanes(), vf) + 0.5F) / (float)length, vi) * length;
  for (int64_t left = rows * length; left > 0; left -= used, x += used, y += used) {
    vf v = vf_load_up_to(x, left), greatest = vf_pick_lanes(v, starts);
    KEEP_ROLLED for (int i = 1; i < length; i++) greatest = vf_max(greatest, vf_pick_lanes(v, starts + i));
    vf e = vf_exp(v - greatest), sum = vf_zero(), ones = vf_zero();
    KEEP_ROLLED for (int i = 0; i < length; i++) {
      const vf term = vf_pick_lanes(e, starts + i);
      sum += logarithm ? without_ones(term, &ones) : term;
    }
    vf_store_up_to(y, logarithm ? v - greatest - log_of_sum(ones, sum) : e / sum, left < used ? left : used);
  }
}

INLINE float row_max(const float *x, int64_t whole, vf tail) {
  vf a = tail, b = tail, c = tail, d = tail;
  int64_t i = 0;
  for (; i + 4 * LANES <= whole; i += 4 * LANES) {
    a = vf_max(vf_load(x + i), a);
    b = vf_max(vf_load(x + i + LANES), b);
    c = vf_max(vf_load(x + i + 2 * LANES), c);
    d = vf_max(vf_load(x + i + 3 * LANES), d);
  }
  KEEP_ROLLED for (; i < whole; i += LANES) a = vf_max(vf_load(x + i), a);
  return vf_greatest(vf_max(vf_max(a, b), vf_max(c, d)));
}

/* Sums the exponentials in two levels, for accuracy, and stores them unless `logarithm` needs x itself. */
INLINE vf row_exp(float *y, const float *x, int64_t whole, float greatest, bool logarithm, vf *ones) {
  enum { BLOCK = 64 * LANES };
  vf total = vf_zero();
  for (int64_t start = 0; start < whole; start += BLOCK) {
    vf sum = vf_zero();
    for (int64_t i = start, end = start + BLOCK < whole ? start + BLOCK : whole; i < end; i += LANES) {
      vf e = vf_exp(vf_load(x + i) - greatest);
      if (!logarithm) vf_store(y + i, e);
      sum += logarithm ? without_ones(e, ones) : e;
    }
    total += sum;
  }
  return total;
}

/* Each step waits for a sum across lanes, so it is taken for a few rows together, to overlap the waits. */
enum { BATCH = 8, BATCH_ELEMENTS = 2048 };

INLINE void row_batch(float *y, const float *x, int64_t rows, int64_t length, bool logarithm) {
  int64_t rest = length & (LANES - 1), whole = length - rest;
  float greatest[BATCH], sums[BATCH], counts[BATCH];
  vf tails[BATCH];
  KEEP_ROLLED for (int64_t r = 0; r < rows; r++) {
    tails[r] =
        rest ? vf_keep_first(vf_load_first(x + r * length + whole, rest), rest, LOWEST) : vf_splat(LOWEST);
    greatest[r] = row_max(x + r * length, whole, tails[r]);
  }
  KEEP_ROLLED for (int64_t r = 0; r < rows; r++) {
    vf ones = vf_zero(), sum = row_exp(y + r * length, x + r * length, whole, greatest[r], logarithm, &ones);
    if (rest) {
      vf shifted = tails[r] - greatest[r], e = vf_exp(shifted);
      tails[r] = logarithm ? shifted : e;
      sum += logarithm ? without_ones(e, &ones) : e;
    }
    sums[r] = vf_sum(sum);
    counts[r] = vf_sum(ones);
  }
  KEEP_ROLLED for (int64_t r = 0; r < rows; r++, x += length, y += length) {
    vf by = logarithm ? log_of_sum(vf_splat(counts[r]), vf_splat(sums[r])) : vf_splat(1 / sums[r]);
    for (int64_t i = 0; i < whole; i += LANES)
      vf_store(y + i, logarithm ? vf_load(x + i) - greatest[r] - by : vf_load(y + i) * by);
    if (rest) vf_store_first(y + whole, logarithm ? tails[r] - by : tails[r] * by, rest);
  }
}

static void softmax_rows(float *y, const float *x, int64_t rows, int64_t length, bool logarithm) {
  if (length <= LANES / 2) {
    short_rows(y, x, rows, (int)length, logarithm);
    return;
  }
  int64_t batch = BATCH;
  while (batch > 1 && batch * length > BATCH_ELEMENTS) batch /= 2;
  for (; rows > 0; rows -= batch, x += batch * length, y += batch * length) {
    if (rows < batch) batch = rows;
    if (logarithm)
      row_batch(y, x, batch, length, true);
    else
      row_batch(y, x, batch, length, false);
  }
}

#define EACH_VECTOR KEEP_ROLLED for (int64_t c = 0, v = 0; c < width; c += LANES, v++)
#define EACH_ROW for (int64_t r = 0; r < length; r++)

static void softmax_columns(float *y, const float *x, int64_t width, int64_t length, int64_t stride,
                            bool logarithm, float *scratch) {
  enum { VECTORS = SN__SOFTMAX_WIDTH / LANES };
  vf greatest[VECTORS], sums[VECTORS], lost[VECTORS], ones[VECTORS];
  float *work = scratch ? scratch : y;
  int64_t room = scratch ? (width + LANES - 1) / LANES * LANES : width, pitch = scratch ? room : stride;
  EACH_VECTOR {
    greatest[v] = vf_splat(LOWEST);
    sums[v] = lost[v] = ones[v] = vf_zero();
  }
  EACH_ROW EACH_VECTOR {
    vf given = vf_load_up_to(x + r * stride + c, width - c);
    vf_store_up_to(work + r * pitch + c, given, room - c);
    greatest[v] = vf_max(given, greatest[v]);
  }
  EACH_ROW EACH_VECTOR {
    /* This step is all arithmetic, so it hides the fetches of the next step and the next strip. */
    __builtin_prefetch(y + r * stride + c, 1, 2);
    __builtin_prefetch(x + r * stride + c + width, 0, 2);
    vf shifted = vf_load_up_to(work + r * pitch + c, room - c) - greatest[v], e = vf_exp(shifted);
    vf_store_up_to(work + r * pitch + c, logarithm ? shifted : e, room - c);
    if (logarithm) e = without_ones(e, &ones[v]);
    /* Kahan's summation, since a column may be very long. */
    vf term = e - lost[v], sum = sums[v] + term;
    lost[v] = (sum - sums[v]) - term;
    sums[v] = sum;
  }
  EACH_VECTOR sums[v] = logarithm ? log_of_sum(ones[v], sums[v]) : 1 / sums[v];
  EACH_ROW EACH_VECTOR {
    vf stored = vf_load_up_to(work + r * pitch + c, room - c);
    vf_store_up_to(y + r * stride + c, logarithm ? stored - sums[v] : stored * sums[v], width - c);
  }
}

SN__DEFINE_KERNELS(sn__softmax_kernels) = {softmax_rows, softmax_columns};
