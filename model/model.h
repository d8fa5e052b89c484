/* A model: a document that never changes once it has loaded, its weights, and what is compiled from them.
 *
 *   document -> part -> program (once, with open sizes) -> binding (for each set of shapes) -> jobs
 *
 * A run that finds its binding takes only the cache lock, for a moment. Compiling and binding hold the
 * building lock for a turn at a time. */
#ifndef SN_MODEL_MODEL_H
#define SN_MODEL_MODEL_H

#include "model/part.h"
#include "model/weights.h"

/* A tensor from outside that a recording uses, and each of its runs takes as one more input. */
typedef struct sn__capture {
  sn_tensor *tensor;
  int value;
  sn_access access;
} sn__capture;

typedef struct sn__cleanup {
  void (*call)(void *user);
  void *user;
} sn__cleanup;

struct sn_model {
  _Atomic int references;
  _Atomic bool loaded;
  _Atomic uint64_t runs; /* numbers the random streams */
  sn_runtime *runtime;
  sn_tensor *ready; /* what the job that loads it writes, and each run reads; NULL if it loaded at once */
  uint32_t skipped_passes;
  size_t max_bindings; /* for each part */
  bool has_default_cache;
  size_t bound_steps; /* of all cached bindings, under the cache lock */
  bool allow_unsupported;
  sn__onnx_document document;
  sn__capture *captures; /* the document owns both lists */
  sn__cleanup *cleanups;
  int capture_count, cleanup_count;
  sn__evictor evictor;
  _Atomic(sn__part *) parts;
  uv_mutex_t cache_lock;

  uv_mutex_t building_lock; /* guards the rest */
  sn__weights weights;
  uint64_t serials;
  int bindings_since_sweep;
};

/* model.c */

/* A model with an empty document, or NULL. */
sn_model *sn__model_new(sn_runtime *runtime, const sn_model_options *options, sn_error *error);

/* Says that the document is whole. */
void sn__model_publish(sn_model *model);

/* Everything that the model needs and Sennet lacks, as one failure; or NULL. */
sn__failure *sn__model_lacks(sn_model *model);

/* The hooks of a class whose parameters begin with a model. */
void sn__retain_model_in(const void *params);
void sn__release_model_in(const void *params);

#endif
