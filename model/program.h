/* A program: a part's ops after import and fusion, with their sizes left open.
 *
 * It is compiled from the first inputs that come, but takes from them only types, ranks and the branches that
 * they choose. Inputs that differ in those do not bind, and get another program. Everything here needs the
 * model's building lock, but for releasing. */
#ifndef SN_MODEL_PROGRAM_H
#define SN_MODEL_PROGRAM_H

#include "model/part.h"
#include "model/passes/passes.h"
#include "model/steps.h"

typedef struct sn__input_form {
  sn_dtype dtype;
  int rank;
  bool is_read; /* see sn__part_reads */
} sn__input_form;

typedef struct sn__program {
  sn__link link;
  _Atomic int references;
  uint64_t serial; /* among the model's programs and binders */
  uint64_t binder; /* the serial of the one whose inputs were the example */
  bool has_open_sizes;
  sn__round binding_round; /* the passes that are left for each binding */
  sn__steps steps;
  struct sn__memo *memo; /* of the last binding; see replay.h */
  sn__input_form inputs[];
} sn__program;

void sn__program_release(sn__program *program);

bool sn__program_takes(const sn__program *program, const sn__part *part, sn_tensor *const *inputs);

/* Compiling goes in turns, which any run that needs a program of the part may take. */
typedef struct sn__compiler sn__compiler;

/* NULL without memory. */
sn__compiler *sn__compiler_new(sn__part *part, sn_tensor *const *inputs, uint64_t binder);
void sn__compiler_free(sn__compiler *self);

typedef struct sn__compiled {
  uint64_t binder;
  sn__program *program; /* or else the failure. The caller takes over either */
  sn__failure *failure;
} sn__compiled;

/* Takes the work that it does off the budget, and says whether it has ended. */
bool sn__compiler_advance(sn__compiler *self, int *budget, sn__compiled *result);

#endif
