#include "kernels/simd/lean.h"

#include "kernels/simd/lanes.h"
#include "kernels/simd/linear_attention.h"
#include "kernels/simd/math.h"

enum { VECTORS = 4, BAND = VECTORS * LANES };

#define EACH_VECTOR UNROLL for (int v = 0; v < VECTORS; v++)

/* sums = x * state. Even and odd rows are summed apart, to keep eight sums in flight. */
INLINE void multiply(vf sums[VECTORS], const float *x, const float *state, int64_t rows) {
  vf odd[VECTORS];
  EACH_VECTOR sums[v] = odd[v] = vf_zero();
  int64_t row = 0;
  for (; row + 2 <= rows; row += 2, state += 2 * BAND) {
    EACH_VECTOR sums[v] = vf_fma(vf_splat(x[row]), vf_load(state + v * LANES), sums[v]);
    EACH_VECTOR odd[v] = vf_fma(vf_splat(x[row + 1]), vf_load(state + BAND + v * LANES), odd[v]);
  }
  if (row < rows) EACH_VECTOR sums[v] = vf_fma(vf_splat(x[row]), vf_load(state + v * LANES), sums[v]);
  EACH_VECTOR sums[v] += odd[v];
}

static void decay(sn__state_band band, const sn__state_update *update) {
  for (int64_t i = 0; i < update->decay_count; i += LANES) {
    const int64_t left = update->decay_count - i;
    vf_store_up_to(band.factors + i, vf_exp(vf_load_up_to(update->decay + i, left)), left);
  }
  const int64_t step = update->decay_count > 1;
  for (int64_t row = 0; row < band.rows; row++, band.state += BAND) {
    const float factor = band.factors[row * step];
    EACH_VECTOR vf_store(band.state + v * LANES, vf_load(band.state + v * LANES) * factor);
  }
}

static void update_state(const sn__state_band *shared, const sn__state_update *update) {
  sn__state_band band = *shared; /* a copy, which the stores cannot alias */
  const float *const key = update->key;
  if (update->decay) decay(band, update);
  vf added[VECTORS];
  EACH_VECTOR {
    const int64_t left = band.columns - v * LANES;
    added[v] = left > 0 ? vf_load_up_to(update->value + v * LANES, left) : vf_zero();
  }
  if (update->beta) {
    vf recalled[VECTORS];
    multiply(recalled, key, band.state, band.rows);
    EACH_VECTOR added[v] = (added[v] - recalled[v]) * *update->beta;
  }
  for (int64_t row = 0; row < band.rows; row++, band.state += BAND) {
    const vf x = vf_splat(key[row]);
    EACH_VECTOR vf_store(band.state + v * LANES, vf_fma(x, added[v], vf_load(band.state + v * LANES)));
  }
}

static void read_state(const sn__state_band *band, const float *query, float scale, float *y) {
  vf sums[VECTORS];
  multiply(sums, query, band->state, band->rows);
  EACH_VECTOR {
    const int64_t left = band->columns - v * LANES;
    if (left > 0) vf_store_up_to(y + v * LANES, sums[v] * scale, left);
  }
}

SN__DEFINE_KERNELS(sn__linear_attention_kernels) = {.band = BAND, .update = update_state, .read = read_state};
