#include "kernels/simd/recurrent.h"
#include "kernels/simd/math.h"
#include "kernels/simd/stored.h"
#include "memory/shape.h"

/* A chunk of as many blocks as a panel has vectors is a whole number of panels: one for each gate. */
enum { PANEL = SN__STEP_PANEL, CHUNK = PANEL, ROWS = REGISTERS == 32 ? 6 : 3 };

/* A narrower layer's product is over before a prefetch would arrive. */
enum { PREFETCHED_HIDDEN = 64 };

typedef vf chunk_sums[CHUNK * 4];

/* The product */

INLINE void multiply_rows(int rows, chunk_sums *sums, int64_t vector, const float *state, int64_t stride,
                          const float *panel, int64_t depth, const sn__gemm_storage storage) {
  vf totals[ROWS][PANEL];
  UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < PANEL; j++) totals[i][j] = vf_zero();
  for (int64_t k = 0; k < depth; k++, panel += PANEL * LANES / (storage == SN__STORED_F32 ? 1 : 2)) {
    vf factors[ROWS];
    UNROLL for (int i = 0; i < rows; i++) factors[i] = vf_splat(state[i * stride + k]);
    UNROLL for (int j = 0; j < PANEL; j++) {
      vf weight = load_weights(panel, j, storage);
      UNROLL for (int i = 0; i < rows; i++) totals[i][j] = vf_fma(factors[i], weight, totals[i][j]);
    }
  }
  UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < PANEL; j++) sums[i][vector + j] =
      totals[i][j];
}

INLINE void multiply_stored(int64_t rows, chunk_sums *sums, int64_t vector, const float *state,
                            int64_t stride, const float *panel, int64_t depth,
                            const sn__gemm_storage storage) {
  switch (rows) {
  case 1: multiply_rows(1, sums, vector, state, stride, panel, depth, storage); break;
  case 2: multiply_rows(2, sums, vector, state, stride, panel, depth, storage); break;
#if REGISTERS == 32
  case 3: multiply_rows(3, sums, vector, state, stride, panel, depth, storage); break;
  case 4: multiply_rows(4, sums, vector, state, stride, panel, depth, storage); break;
  case 5: multiply_rows(5, sums, vector, state, stride, panel, depth, storage); break;
#endif
  default: multiply_rows(ROWS, sums, vector, state, stride, panel, depth, storage); break;
  }
}

__attribute__((noinline)) static void multiply(int64_t rows, chunk_sums *sums, int64_t vector,
                                               const float *state, int64_t stride, const float *panel,
                                               int64_t depth, sn__gemm_storage storage) {
  if (storage == SN__STORED_F16)
    multiply_stored(rows, sums, vector, state, stride, panel, depth, SN__STORED_F16);
  else if (storage == SN__STORED_BF16)
    multiply_stored(rows, sums, vector, state, stride, panel, depth, SN__STORED_BF16);
  else
    multiply_stored(rows, sums, vector, state, stride, panel, depth, SN__STORED_F32);
}

/* The cells. Each gives the new h of one block of one row, and is specialised for having no extras. */

/* Where that block is. */
typedef struct place {
  const vf *sums;
  const float *projected;
  int64_t unit, lanes; /* its first hidden unit, and how many it has */
  int64_t state;       /* its offset in h, c and reset */
} place;

__attribute__((noinline)) static vf activate(const sn__cell_extras *extras, int index, vf v) {
  float values[LANES];
  vf_store(values, v);
  sn__activate(extras->kernels, extras->activations[index], values, 1, LANES, LANES);
  return vf_load(values);
}

INLINE vf activate_gate(const sn__cell_extras *extras, int index, vf v) {
  return activate(extras, index, vf_clamp(v, vf_splat(-extras->clip), vf_splat(extras->clip)));
}

INLINE vf sigmoid_gate(const sn__cell_extras *extras, vf v) {
  return extras ? activate_gate(extras, 0, v) : vf_sigmoid(v);
}

INLINE vf tanh_gate(const sn__cell_extras *extras, int index, vf v) {
  return extras ? activate_gate(extras, index, v) : vf_tanh(v);
}

INLINE vf gate_sum(const sn__time_step *s, const place *at, int gate) {
  return at->sums[gate] + vf_load(at->projected + gate * s->hidden);
}

INLINE vf peeping_gate(const sn__time_step *s, const sn__cell_extras *extras, const place *at, int gate,
                       vf c) {
  vf sum = gate_sum(s, at, gate);
  if (extras && s->peepholes)
    sum = vf_fma(vf_load_first(s->peepholes + gate * s->hidden + at->unit, at->lanes), c, sum);
  return sigmoid_gate(extras, sum);
}

INLINE vf lstm(const sn__time_step *s, const sn__cell_extras *extras, const place *at) {
  vf c = vf_load(s->c + at->state);
  vf input = peeping_gate(s, extras, at, 0, c);
  vf forget = extras && extras->input_forget ? 1.0f - input : peeping_gate(s, extras, at, 2, c);
  c = vf_fma(input, tanh_gate(extras, 1, gate_sum(s, at, 3)), forget * c);
  vf_store(s->c + at->state, c);
  return peeping_gate(s, extras, at, 1, c) * (extras ? activate(extras, 2, c) : vf_tanh(c));
}

INLINE vf gru_blend(const sn__time_step *s, const place *at, vf update, vf candidate) {
  return vf_fma(1.0f - update, candidate, update * vf_load(s->h + at->state));
}

INLINE vf gru(const sn__time_step *s, const sn__cell_extras *extras, const place *at) {
  vf reset = sigmoid_gate(extras, gate_sum(s, at, 1)), update = sigmoid_gate(extras, gate_sum(s, at, 0));
  vf product = s->candidate_bias ? at->sums[2] + vf_load(s->candidate_bias + at->unit) : at->sums[2];
  vf sum = vf_fma(reset, product, vf_load(at->projected + 2 * s->hidden));
  return gru_blend(s, at, update, tanh_gate(extras, 1, sum));
}

INLINE void gru_gates(const sn__time_step *s, const sn__cell_extras *extras, const place *at) {
  vf_store(s->c + at->state, sigmoid_gate(extras, gate_sum(s, at, 0)));
  vf_store(s->reset + at->state, sigmoid_gate(extras, gate_sum(s, at, 1)) * vf_load(s->h + at->state));
}

INLINE vf new_h(const sn__time_step *s, const sn__cell_extras *extras, const place *at) {
  if (s->cell == SN__CELL_LSTM) return lstm(s, extras, at);
  if (s->cell == SN__CELL_GRU) return gru(s, extras, at);
  vf v = tanh_gate(extras, s->cell == SN__CELL_GRU_CANDIDATE, gate_sum(s, at, 0));
  return s->cell == SN__CELL_RNN ? v : gru_blend(s, at, vf_load(s->c + at->state), v);
}

INLINE void finish_row(const sn__time_step *s, const sn__cell_extras *extras, const vf *sums, int64_t row,
                       int64_t begin, int64_t end) {
  bool ended = s->lengths && s->lengths[row] <= s->time;
  for (int64_t unit = begin * LANES; unit < end * LANES; unit += LANES, sums += sn__cell_gates(s->cell)) {
    place at = {.sums = sums,
                .projected = s->projected + row * s->projected_stride + unit,
                .unit = unit,
                .lanes = sn__min(LANES, s->hidden - unit),
                .state = row * s->state_stride + unit};
    if (s->cell == SN__CELL_GRU_GATES) {
      gru_gates(s, extras, &at);
      continue;
    }
    vf h = ended ? vf_load(s->h + at.state) : new_h(s, extras, &at), y = ended ? vf_zero() : h;
    vf_store(s->next_h + at.state, h);
    if (at.lanes == LANES)
      vf_store(s->y + row * s->y_stride + unit, y);
    else
      vf_store_first(s->y + row * s->y_stride + unit, y, at.lanes);
  }
}

/* Another core may have written the state and the projections. Asking for all their lines before the product
 * pays for that distance once, and not line by line. */
INLINE void prefetch_row(const sn__time_step *s, const float *state, int64_t row, int64_t begin,
                         int64_t end) {
  enum { LINE = 16 };
  for (int64_t k = 0; k < s->hidden; k += LINE) __builtin_prefetch(state + row * s->state_stride + k);
  for (int64_t gate = 0; gate < sn__cell_gates(s->cell); gate++)
    for (int64_t unit = begin * LANES; unit < end * LANES; unit += LINE)
      __builtin_prefetch(s->projected + row * s->projected_stride + gate * s->hidden + unit, 0, 2);
}

static void compute_chunk(const sn__time_step *s, int64_t begin, int64_t end) {
  const float *state = s->cell == SN__CELL_GRU_CANDIDATE ? s->reset : s->h;
  int64_t gates = sn__cell_gates(s->cell), panels = ((end - begin) * gates + PANEL - 1) / PANEL;
  const int64_t vector_floats = s->hidden * (s->storage == SN__STORED_F32 ? LANES : LANES / 2);
  const float *weights = s->weights + begin * gates * vector_floats;
  for (int64_t row = 0; row < s->rows; row += ROWS) {
    int64_t rows = sn__min(ROWS, s->rows - row);
    chunk_sums sums[ROWS];
    for (int64_t i = 0; i < rows && s->hidden >= PREFETCHED_HIDDEN; i++)
      prefetch_row(s, state, row + i, begin, end);
    for (int64_t i = 0; i < panels; i++) {
      int64_t vector = (s->descending ? panels - 1 - i : i) * PANEL;
      multiply(rows, sums, vector, state + row * s->state_stride, s->state_stride,
               weights + vector * vector_floats, s->hidden, s->storage);
    }
    for (int64_t i = 0; i < rows; i++)
      if (s->extras)
        finish_row(s, s->extras, sums[i], row + i, begin, end);
      else
        finish_row(s, NULL, sums[i], row + i, begin, end);
  }
}

static void step(const sn__time_step *s) {
  int64_t chunks = (s->end - s->begin + CHUNK - 1) / CHUNK;
  for (int64_t i = 0; i < chunks; i++) {
    int64_t begin = s->begin + (s->descending ? chunks - 1 - i : i) * CHUNK;
    compute_chunk(s, begin, sn__min(begin + CHUNK, s->end));
  }
}

SN__DEFINE_KERNELS(sn__recurrent_kernels) = {.lanes = LANES, .rows = ROWS, .step = step};
