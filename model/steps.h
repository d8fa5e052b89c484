/* A graph as a list to go through: what a program or a binding keeps of it.
 *
 * Values have numbered slots: the inputs first, and then the steps' results. */
#ifndef SN_MODEL_STEPS_H
#define SN_MODEL_STEPS_H

#include "model/graph.h"

enum { SN__NO_SLOT = -1, SN__PENDING_RANK = -1 };

typedef struct sn__use {
  sn_tensor *constant; /* with a reference */
  int slot;            /* SN__NO_SLOT for a constant, or an input that is left out */
  unsigned char dtype;
  signed char rank;
  bool is_bound; /* in a binding: the constant is the elements that `run` reads, and no longer a handle */
  bool is_last;  /* no later step or output has the slot */
} sn__use;

typedef struct sn__step {
  sn__op *op;
  sn__use *in, *out; /* the second follows the first */
  bool is_provisional, awaits_sizes, assembled;
  /* The concat that result 0 is a part of, or the whole of. Its first part makes the tensor, in its slot. */
  int target_slot;
  int64_t target_offset;
  const sn_shape *target_shape;
} sn__step;

typedef struct sn__steps {
  int input_count, output_count, slot_count;
  int widest;          /* the most operands that a step has */
  bool shares_tensors; /* some step's job holds references to its tensors */
  size_t count, use_count;
  sn__step *items;
  sn__use *uses, *outputs; /* the outputs are the last uses */
} sn__steps;

/* Fills in zeroed steps, which must be freed either way. An input may be NULL or a constant. On failure the
 * cause is in the graph's scope. */
bool sn__steps_list(sn__steps *steps, sn__graph *graph, sn_tensor *const *inputs, int input_count);
void sn__steps_free(sn__steps *steps);

static inline sn_tensor *sn__use_tensor(const sn__use *use, sn_tensor *const *slots) {
  return use->slot == SN__NO_SLOT ? use->constant : slots[use->slot];
}

/* launch.c: makes an ordinary job of each of a binding's steps, ordered by the fences of the tensors between
 * them. There is no executor but the scheduler. The scope, a nursery, owns the outputs. */
bool sn__steps_launch(const sn__steps *steps, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs);

#endif
