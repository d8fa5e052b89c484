/* A binding: a program's ops for one set of input shapes, planned, with their weights in memory and in the
 * forms that they read. It is immutable and counted, and any number of runs launch it at once. */
#ifndef SN_MODEL_BINDING_H
#define SN_MODEL_BINDING_H

#include "model/program.h"

typedef struct sn__input_key {
  sn_dtype dtype;
  sn_shape shape;
  sn_tensor *value; /* with a reference, if the input was read */
} sn__input_key;

typedef struct sn__binding {
  sn__link link;
  _Atomic int references;
  sn__steps steps;
  /* The handles that went into it. While they are held, no later binding folds them again. */
  sn_tensor **handles;
  size_t handle_count;
  int input_count;
  sn__input_key inputs[];
} sn__binding;

void sn__binding_release(sn__binding *binding);

/* binder.c makes one, in turns. */
typedef struct sn__binder sn__binder;

/* NULL without memory. */
sn__binder *sn__binder_new(sn__part *part);
void sn__binder_free(sn__binder *self);

/* Takes a turn, with the same inputs each time. It returns the binding, for the caller to release, or NULL.
 * Unless the scope has then failed, the next turn is due when the scope's jobs are done. */
sn__binding *sn__binder_advance(sn__binder *self, sn_scope *scope, sn_tensor *const *inputs);

#endif
