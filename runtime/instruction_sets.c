#include "runtime/instruction_sets.h"
#include "base/status.h"

#include <stdlib.h>
#include <string.h>

/* What follows the name of `isa` says whether to use dot-product instructions: "+dot", "-dot" or nothing. */
static bool read_suffix(const char *suffix, sn__isa isa, sn__instruction_sets *chosen) {
  *chosen = (sn__instruction_sets){.floats = isa, .integers = (sn__integer_isa)isa};
  if (strcmp(suffix, "-dot") == 0) return true;
  chosen->integers = sn__isa_with_dots(isa);
  return !suffix[0] || (strcmp(suffix, "+dot") == 0 && (int)chosen->integers != (int)isa);
}

sn_status sn__choose_instruction_sets(const char *name, sn__instruction_sets *chosen, sn_error *error) {
  const char *source = name ? "the isa option" : "SENNET_ISA";
  if (!name) name = getenv("SENNET_ISA");
  if (!name || !name[0]) {
    sn__isa best = SN__ISA_AVX512;
    while (!sn__isa_available(best)) best--;
    read_suffix("", best, chosen);
    return SN_OK;
  }
  for (sn__isa isa = SN__ISA_BASELINE; isa < SN__ISA_COUNT; isa++) {
    const bool is_baseline = isa == SN__ISA_BASELINE && strncmp(name, "baseline", strlen("baseline")) == 0;
    const char *own = is_baseline ? "baseline" : sn__isa_name(isa);
    if (strncmp(name, own, strlen(own)) == 0 && sn__isa_available(isa) &&
        read_suffix(name + strlen(own), isa, chosen))
      return SN_OK;
  }
  return sn__error(error, SN_ERROR_UNSUPPORTED, "%s is \"%s\", which this CPU or this build lacks", source,
                   name);
}
