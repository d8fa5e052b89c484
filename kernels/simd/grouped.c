#include "kernels/simd/lean.h"

#include "kernels/simd/grouped.h"
#include "kernels/simd/lanes.h"

/* A tile has this many pixels, and leaves registers for their inputs and for a weight. */
enum { TURNS = SN__GROUPED_TURNS, TILE = REGISTERS == 32 ? 6 : 3 };

/* Pixels whose input stays in L1 while each vector of channels in turn goes over them. */
enum { STRIP = 12 };

/* Lane l of the result is lane l ^ turn, for a constant turn under 4. */
INLINE vf swap_near_lanes(vf v, const int turn) {
#ifdef __clang__
  return vf_pick_lanes(v, vi_lanes() ^ turn);
#else
  return __builtin_shuffle(v, vi_lanes() ^ turn);
#endif
}

/* Four turns for a tile, added up with their lanes in the order of the first. */
INLINE void take_turns(const sn__gemm_rows *x, const float *const *pixels, const float *w, vf *totals) {
  vf sums[TILE][TURNS];
  UNROLL for (int i = 0; i < TILE; i++) UNROLL for (int r = 0; r < TURNS; r++) sums[i][r] = vf_zero();
  const int64_t *tap = x->tap_offsets, *end = tap + x->taps;
  do {
    vf inputs[TILE];
    UNROLL for (int i = 0; i < TILE; i++) inputs[i] = vf_load(pixels[i] + *tap);
    UNROLL for (int r = 0; r < TURNS; r++) {
      const vf weights = vf_load(w + r * LANES);
      UNROLL for (int i = 0; i < TILE; i++) sums[i][r] = vf_fma(inputs[i], weights, sums[i][r]);
    }
    w += TURNS * LANES;
  } while (++tap != end);
  UNROLL for (int i = 0; i < TILE; i++) totals[i] =
      (sums[i][0] + swap_near_lanes(sums[i][1], 1)) +
      swap_near_lanes(sums[i][2] + swap_near_lanes(sums[i][3], 1), 2);
}

/* A tile that reaches past the last pixel repeats it. */
INLINE void tile(const sn__grouped *g, int64_t pixel, int64_t channel) {
  const float *pixels[TILE];
  float *results[TILE];
  UNROLL for (int i = 0; i < TILE; i++) {
    const int64_t at = pixel + i < g->pixels ? pixel + i : g->pixels - 1;
    pixels[i] = g->x.data + channel + (g->x.row_offsets ? g->x.row_offsets[at] : at * g->x.stride);
    results[i] = g->y + at * g->pitch + channel;
  }
  const float *w = g->weights + channel * g->group * g->x.taps;
  vf totals[TILE], more[TILE];
  take_turns(&g->x, pixels, w, totals);
  for (int turn = TURNS; turn < g->group; turn += TURNS) {
    take_turns(&g->x, pixels, w + turn * g->x.taps * LANES, more);
    UNROLL for (int i = 0; i < TILE; i++) totals[i] += vf_pick_lanes(more[i], vi_lanes() ^ turn);
  }
  const vf bias = g->bias ? vf_load(g->bias + channel) : vf_zero();
  UNROLL for (int i = 0; i < TILE; i++)
      vf_store(results[i], vf_clamp(totals[i] + bias, vf_splat(g->low), vf_splat(g->high)));
}

static void run(const sn__grouped *shared) {
  const sn__grouped g = *shared; /* a copy, which the stores cannot alias */
  for (int64_t begin = 0; begin < g.pixels; begin += STRIP)
    for (int64_t channel = 0; channel < g.channels; channel += LANES)
      for (int64_t pixel = begin; pixel < begin + STRIP && pixel < g.pixels; pixel += TILE)
        tile(&g, pixel, channel);
}

SN__DEFINE_KERNELS(sn__grouped_kernels) = {.lanes = LANES, .run = run};
