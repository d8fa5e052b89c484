#include "kernels/simd/rotary.h"
#include "kernels/simd/lanes.h"

static void rotate_halves(float *y, const float *x, sn__rotation r) {
  for (int64_t i = 0; i < r.pairs; i += LANES) {
    const int64_t left = r.pairs - i, j = r.second + i;
    const vf a = vf_load_up_to(x + i, left), b = vf_load_up_to(x + r.pairs + i, left);
    vf_store_up_to(y + i, a * vf_load_up_to(r.cos + i, left) - b * vf_load_up_to(r.sin + i, left), left);
    vf_store_up_to(y + r.pairs + i, b * vf_load_up_to(r.cos + j, left) + a * vf_load_up_to(r.sin + j, left),
                   left);
  }
}

static void rotate_neighbours(float *y, const float *x, sn__rotation r) {
  const vi lanes = vi_lanes(), sign_of_firsts = ((lanes & 1) == 0) & INT32_MIN;
  for (int64_t i = 0; i < r.pairs; i += LANES / 2) {
    const int64_t left = r.pairs - i;
    const vf both = vf_load_up_to(x + 2 * i, 2 * left);
    const vf partners = (vf)((vi)vf_pick_lanes(both, lanes ^ 1) ^ sign_of_firsts);
    const vf cos = vf_pick_lanes(vf_load_up_to(r.cos + i, left), lanes >> 1);
    const vf sin = vf_pick_lanes(vf_load_up_to(r.sin + i, left), lanes >> 1);
    vf_store_up_to(y + 2 * i, both * cos + partners * sin, 2 * left);
  }
}

static void rotate(float *y, const float *x, const sn__rotation *rotation) {
  const int64_t turned = 2 * rotation->pairs;
  if (rotation->interleaved)
    rotate_neighbours(y, x, *rotation);
  else
    rotate_halves(y, x, *rotation);
  if (turned < rotation->features)
    memcpy(y + turned, x + turned, (size_t)(rotation->features - turned) * sizeof *y);
}

SN__DEFINE_KERNELS(sn__rotary_kernels) = {.rotate = rotate};
