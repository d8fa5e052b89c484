/* The ops with which a recording touches variables: tensors that are written in place.
 *
 * Passes take a value to be the same wherever it is read. So only these ops see a variable, and they keep
 * their order. Any other op reads a snapshot. */
#ifndef SN_MODEL_EFFECTS_H
#define SN_MODEL_EFFECTS_H

#include "kernels/dispatch/dispatch.h"

/* A copy that is neither folded nor fused. It reads a variable, or begins one. */
extern const sn__op_class sn__snapshot_class;

/* In place of that, for a tensor from outside that turns out never to be written. */
extern const sn__op_class sn__alias_class;

/* Copies input 1 into input 0. */
extern const sn__op_class sn__store_class;

/* A host job on its inputs. */
typedef struct sn__job_params {
  sn_job_fn run;
  void *user;
  size_t tiles;
  uint64_t cost_ns;
  char name[SN__LABEL_BYTES];
  unsigned char accesses[]; /* an sn_access for each input */
} sn__job_params;

extern const sn__op_class sn__job_class;

#endif
