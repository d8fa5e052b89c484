/* One step of a recurrence: the product of the state with R, and the gates while that is still in L1.
 *
 * R is packed so that the gates of a hidden unit lie together. Its hidden units are cut into blocks of
 * `lanes`, padded with zeros, and vector `block * gates + gate` holds one gate of one block. Each
 * SN__STEP_PANEL vectors in turn make a panel, of `hidden` rows. An element's bits do not depend on the rows
 * or blocks beside it. */
#ifndef SN_KERNELS_SIMD_RECURRENT_H
#define SN_KERNELS_SIMD_RECURRENT_H

#include "kernels/simd/activation.h"
#include "kernels/simd/gemm.h"

enum { SN__STEP_PANEL = 4 };

typedef enum sn__cell_kind {
  SN__CELL_RNN,
  SN__CELL_LSTM,
  SN__CELL_GRU, /* with linear_before_reset */
  /* Any other GRU takes two products a step, since the second is of the state after the reset gate. */
  SN__CELL_GRU_GATES,
  SN__CELL_GRU_CANDIDATE
} sn__cell_kind;

static inline int sn__cell_gates(sn__cell_kind cell) {
  return cell == SN__CELL_LSTM ? 4 : cell == SN__CELL_GRU ? 3 : cell == SN__CELL_GRU_GATES ? 2 : 1;
}

/* What few models set. Without it, the activations are sigmoid and tanh, and are inlined. */
typedef struct sn__cell_extras {
  const sn__activation_kernels *kernels;
  sn_activation activations[3];
  float clip; /* infinite for none */
  bool input_forget;
} sn__cell_extras;

/* Each pointer is to hidden unit 0 of the first row. All but `y` and `peepholes` are accessed in whole
 * vectors, so they need slack to the end of the last block. */
typedef struct sn__time_step {
  sn__cell_kind cell;
  int64_t rows, hidden;
  int64_t begin, end; /* the blocks to compute; the first starts a panel */
  bool descending;    /* sweeps the panels from the last, which the step before left in the cache */
  const float *weights;
  sn__gemm_storage storage;

  const float *projected; /* x * W + bias, for the cell's first gate; the others follow, `hidden` apart */
  int64_t projected_stride;
  const float *candidate_bias; /* SN__CELL_GRU: what the reset gate scales with the product; may be NULL */

  const float *h;
  float *next_h;
  float *c;     /* updated in place. Between a GRU's two products, it holds the update gate */
  float *reset; /* between a GRU's two products: the reset gate times h */
  int64_t state_stride;
  float *y;
  int64_t y_stride;

  const int64_t *lengths; /* may be NULL. A row that is no longer than `time` keeps its state, and gives 0 */
  int64_t time;

  const sn__cell_extras *extras; /* may be NULL, unless there are peepholes */
  const float *peepholes;
} sn__time_step;

typedef struct sn__recurrent_kernels {
  int lanes;
  int rows; /* in a register tile */
  void (*step)(const sn__time_step *step);
} sn__recurrent_kernels;

SN__DECLARE_KERNELS(sn__recurrent_kernels);

#endif
