/* The formulas that turn a reduction's totals into its results. */
#include "kernels/ops/reduce/driver.h"

#include <math.h>

#define EACH for (int64_t i = 0; i < count; i++)

/* The mean of n integers, truncated: long division in two 32-bit digits. The lower digits add up to less than
 * 2^64 while n < 2^31. Past that, the sum itself is divided. */
static uint64_t whole_mean(uint64_t sum, uint64_t upper_sum, int64_t n, bool is_signed) {
  if (n > INT32_MAX) return is_signed ? (uint64_t)((int64_t)sum / n) : sum / (uint64_t)n;
  int64_t upper = (int64_t)upper_sum, quotient = upper / n - (upper % n < 0);
  uint64_t rest = sum - ((uint64_t)(quotient * n) << 32);
  uint64_t floor = ((uint64_t)quotient << 32) + rest / (uint64_t)n;
  return floor + (is_signed && (int64_t)floor < 0 && rest % (uint64_t)n != 0);
}

static double variance(double deviations, double squares, double n, bool corrected) {
  /* The deviations are from a rounded mean, and their sum measures by how much it is off. */
  double spread = squares - deviations * deviations / n;
  return (spread < 0 ? 0 : spread) / (n - corrected);
}

/* Rounding may not take a cosine past 1. */
static double cosine(double dot, double a_squares, double b_squares) {
  double value = dot / (sqrt(a_squares) * sqrt(b_squares));
  return value > 1 ? 1 : value < -1 ? -1 : value;
}

static void finish_whole(const sn__op *op, sn__cell *const *totals, int64_t count) {
  const sn__reduction *r = op->state;
  sn__cell *t0 = totals[0];
  uint64_t bias = sn__key_bias(op->in[0].dtype);
  uint64_t flip = r->recipe->flags & SN__RECIPE_NEGATES ? UINT64_MAX : 0;
  if (r->recipe->flags & SN__RECIPE_MAGNITUDE) bias = 0;
  if (r->recipe->finish == SN__FINISH_KEY) EACH t0[i].whole = (t0[i].whole ^ flip) - bias;
  if (r->recipe->finish == SN__FINISH_WHOLE_MEAN)
    EACH t0[i].whole = whole_mean(t0[i].whole, totals[1][i].whole, r->length, bias != 0);
}

static void finish_real(const sn__op *op, sn__cell *const *totals, int64_t count) {
  const sn__reduction *r = op->state;
  bool corrected = ((const sn__reduce_params *)op->params)->corrected;
  double n = (double)r->length;
#define T(pass) totals[pass][i].real
  switch (r->recipe->finish) {
  case SN__FINISH_MEAN:
  case SN__FINISH_WHOLE_MEAN: EACH T(0) /= n; break;
  case SN__FINISH_KEY:
    if (r->recipe->flags & SN__RECIPE_NEGATES) EACH T(0) = -T(0);
    if (r->recipe->flags == SN__RECIPE_MAGNITUDE && n == 0) EACH T(0) = 0;
    break;
  case SN__FINISH_ROOT: EACH T(0) = sqrt(T(0)); break;
  case SN__FINISH_LOG: EACH T(0) = log(T(0)); break;
  case SN__FINISH_LOG_SUM_EXP: EACH T(0) += isfinite(T(0)) ? log(T(1)) : 0; break;
  case SN__FINISH_ALL: EACH T(0) = T(0) == n; break;
  case SN__FINISH_REST: EACH T(0) = n - T(0); break;
  case SN__FINISH_VARIANCE: EACH T(0) = variance(T(1), T(2), n, corrected); break;
  case SN__FINISH_DEVIATION: EACH T(0) = sqrt(variance(T(1), T(2), n, corrected)); break;
  case SN__FINISH_COSINE: EACH T(0) = cosine(T(0), T(1), T(2)); break;
  case SN__FINISH_COSINE_DISTANCE: EACH T(0) = 1 - cosine(T(0), T(1), T(2)); break;
  case SN__FINISH_JACCARD: EACH T(0) = 1 - T(0) / T(1); break;
  default: break;
  }
}

sn_dtype sn__reduction_finish(const sn__op *op, sn__cell *const *totals, int64_t count) {
  const sn__reduction *r = op->state;
  if (r->recipe->finish == SN__FINISH_PLACE) {
    EACH totals[0][i].whole = (uint64_t)(int64_t)fabs(totals[1][i].real);
    return SN_I64;
  }
  if (r->whole && r->recipe->pass[0].fold != SN__FOLD_DIFFER) {
    finish_whole(op, totals, count);
    return SN_I64;
  }
  finish_real(op, totals, count);
  return SN_F64;
}
