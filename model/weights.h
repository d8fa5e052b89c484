/* A model's weights: each constant once, and each thing derived from them once, for all programs and shapes.
 *
 * A weight is known by its handle, a constant tensor that ops and passes take like any other. A small one
 * holds its elements. A large one holds only the type and shape, so that its elements can be made late, by
 * jobs, and dropped while no binding uses them. Equal derivations give the same handle.
 *
 * An original is dropped too once it has an heir: a form, such as a packed one, from which it can be restored
 * exactly. So the model keeps each weight once.
 *
 * Everything here needs the model's building lock. weights.c finds handles, and weight_data.c their elements.
 */
#ifndef SN_MODEL_WEIGHTS_H
#define SN_MODEL_WEIGHTS_H

#include "kernels/dispatch/dispatch.h"

/* Smaller weights stay in memory. That covers those that passes read: scales, biases and tables. */
enum { SN__LARGEST_SMALL_WEIGHT = 64 << 10 };

typedef struct sn__weight {
  sn__keeper keeper;
  struct sn__derivation *derivation;
  sn_tensor *handle;
  sn_tensor *data; /* NULL while it is absent. A handle that holds its elements is its own, and not counted */
  struct sn__weight *heir; /* the next step towards the form that holds it exactly */
  bool is_heir;
  bool is_kept;  /* `data` is never dropped */
  uint64_t wave; /* that made `data` */
} sn__weight;

/* An op on weights, and its results. With no op, it is one original. */
typedef struct sn__derivation {
  sn__link link;
  struct sn__derivation *next_in_bucket;
  struct sn__weights *store;
  uint64_t hash;
  sn__op *op;
  sn_tensor **sources; /* handles, with a reference, or NULL for an input that is left out */
  int depth;           /* how many derivations may have to be redone, one inside another, to make this one */
  int result_count;
  sn__weight results[];
} sn__derivation;

typedef struct sn__weights {
  sn_runtime *runtime;
  sn__list derivations; /* oldest first, so each comes after its sources */
  sn__derivation **buckets;
  size_t count, bucket_count;
  uint64_t waves;
  bool has_grown;       /* a large weight has been made since the last sweep */
  sn__failure *failure; /* of an sn__constant_data that gave NULL, for whoever holds the lock to take */
} sn__weights;

static inline sn__weight *sn__weight_of(const sn_tensor *handle) {
  return SN__CONTAINER(handle->keeper, sn__weight, keeper);
}

/* weights.c. The handles that these return are borrowed until the next sweep. Failures go to the scope. */

void sn__weights_destroy(sn__weights *store);

/* A handle for a large original, which the store shares with whoever else holds it. NULL without memory. */
sn_tensor *sn__weights_adopt(sn__weights *store, sn_tensor *original);

/* The handle for any finished tensor: itself if it is one, and otherwise that of its contents. */
sn_tensor *sn__weights_intern(sn__weights *store, sn_scope *scope, sn_tensor *tensor);

/* The handles for the results of a planned op on handles. `at_once` asks for the elements too, if that is
 * cheap. */
bool sn__weights_derive(sn__weights *store, sn_scope *scope, sn__op *op, sn_tensor *const *sources,
                        sn_tensor **results, bool at_once);

/* Drops the elements that no binding uses and that can be made again, and the handles that nothing holds. */
void sn__weights_sweep(sn__weights *store);

/* weight_data.c */

/* Submits one wave of the jobs that make weights. They must be in the graph before the lock is dropped. */
typedef struct sn__maker {
  sn_scope *scope;
  uint64_t wave; /* 0 to compute at once, on this thread */
  size_t bytes;  /* that its jobs will write */
  bool has_jobs;
  sn_tensor *awaited; /* what another maker's jobs have yet to write, where that was needed. Borrowed */
} sn__maker;

/* A weight's elements, borrowed, which may wait for the maker's jobs. NULL on failure, or with `awaited`. */
sn_tensor *sn__weight_make(sn__weight *weight, sn__maker *maker);

/* Says that a weight's elements are finished, and are what ops will read, so that they may stand for the
 * original that they came from. */
void sn__weight_bequeath(sn__weight *weight);

/* Whether the elements are there and finished. Those whose job has failed are forgotten. */
bool sn__weight_is_made(sn__weight *weight);
void sn__weight_drop(sn__weight *weight);

#endif
