/* Chooses the instruction sets that a runtime's kernels use. They change rounding, so they are fixed for its
 * life. */
#ifndef SN_RUNTIME_INSTRUCTION_SETS_H
#define SN_RUNTIME_INSTRUCTION_SETS_H

#include "kernels/simd/integer_isa.h"

#include <sennet/base.h>

typedef struct sn__instruction_sets {
  sn__isa floats;
  sn__integer_isa integers;
} sn__instruction_sets;

/* `name` is the runtime's `isa` option. */
sn_status sn__choose_instruction_sets(const char *name, sn__instruction_sets *chosen, sn_error *error);

#endif
