#include "kernels/simd/attention.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/math.h"

#include <math.h>

/* While every score is -infinity, any finite shift gives weights of 0 and not NaN. */
INLINE float shift_for(float highest) {
  return highest == -INFINITY ? 0 : highest;
}

/* Three passes, so that the latency of one row's reduction hides behind the next row. A NaN may get past the
 * maximum, but not past the total. */
static void weigh(float *scores, int64_t rows, int64_t columns, int64_t stride,
                  const sn__running_softmax *running) {
  float *const highest = running->highest, *const total = running->total, *const factors = running->factors;
  const int64_t whole = columns - columns % LANES;
  for (int64_t i = 0; i < rows; i++) {
    float *row = scores + i * stride;
    if (whole < columns)
      vf_store(row + whole,
               vf_select(vi_lanes() < (int32_t)(columns - whole), vf_load(row + whole), vf_splat(-INFINITY)));
    vf top = vf_splat(highest[i]);
    for (int64_t j = 0; j < columns; j += LANES) top = vf_max(vf_load(row + j), top);
    const float before = highest[i];
    highest[i] = vf_greatest(top);
    factors[i] = before - shift_for(highest[i]);
  }
  for (int64_t i = 0; i < rows; i += LANES) {
    const int64_t count = rows - i < LANES ? rows - i : LANES;
    vf_store_first(factors + i, vf_exp(vf_load_first(factors + i, count)), count);
  }
  for (int64_t i = 0; i < rows; i++) {
    float *row = scores + i * stride;
    const float shift = shift_for(highest[i]);
    vf sum = vf_zero();
    for (int64_t j = 0; j < columns; j += LANES) {
      const vf weight = vf_exp(vf_load(row + j) - shift);
      vf_store(row + j, weight);
      sum += weight;
    }
    total[i] = total[i] * factors[i] + vf_sum(sum);
  }
}

static void scale_rows(float *data, int64_t rows, int64_t columns, int64_t stride, const float *factors) {
  for (int64_t i = 0; i < rows; i++, data += stride) {
    const float factor = factors[i];
    int64_t j = 0;
    for (; j + LANES <= columns; j += LANES) vf_store(data + j, vf_load(data + j) * factor);
    if (j < columns) vf_store_first(data + j, vf_load_first(data + j, columns - j) * factor, columns - j);
  }
}

SN__DEFINE_KERNELS(sn__attention_kernels) = {.weigh = weigh, .scale_rows = scale_rows};
