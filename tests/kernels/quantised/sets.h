/* Runs a check on a runtime of each instruction set that this machine has, with and without dot products. */
#ifndef TESTS_KERNELS_QUANTISED_SETS_H
#define TESTS_KERNELS_QUANTISED_SETS_H

#include "kernels/simd/integer_isa.h"
#include "tests/support/test.h"

#include <stdio.h>

static inline void on_each_integer_isa(void (*check)(void)) {
  for (sn__isa isa = 0; isa < SN__ISA_COUNT; isa++) {
    const int variants = !sn__isa_available(isa) ? 0 : (int)sn__isa_with_dots(isa) == (int)isa ? 1 : 2;
    for (int dots = 0; dots < variants; dots++) {
      char name[32];
      snprintf(name, sizeof name, "%s%s", sn__isa_name(isa), dots ? "+dot" : "-dot");
      test_restart(SN_OPTIONS(sn_runtime_options, .threads = 3, .isa = name));
      check();
      ck_assert_int_eq(test_end_scope(), SN_OK);
    }
  }
}

#endif
