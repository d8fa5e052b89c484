/* Creates a runtime, and fixes the two choices that change rounding: the instruction set and the GEMM. */
#include "memory/runtime.h"
#include "kernels/simd/integer_isa.h"

#include <stdlib.h>
#include <string.h>

typedef struct instruction_sets {
  sn__isa floats;
  sn__integer_isa integers;
} instruction_sets;

/* What follows the name of `isa` says whether to use dot-product instructions: "+dot", "-dot" or nothing. */
static bool read_suffix(const char *suffix, sn__isa isa, instruction_sets *chosen) {
  *chosen = (instruction_sets){.floats = isa, .integers = (sn__integer_isa)isa};
  if (strcmp(suffix, "-dot") == 0) return true;
  chosen->integers = sn__isa_with_dots(isa);
  return !suffix[0] || (strcmp(suffix, "+dot") == 0 && (int)chosen->integers != (int)isa);
}

static sn_status choose_isa(const char *name, instruction_sets *chosen, sn_error *error) {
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

sn_runtime *sn_runtime_create(const sn_runtime_options *options, sn_error *error) {
  sn_runtime_options settings;
  instruction_sets isa = {0};
  if (!sn__read_options(&settings, sizeof settings, options, error) ||
      choose_isa(settings.isa, &isa, error) != SN_OK)
    return NULL;
  if ((unsigned)settings.gemm > SN_GEMM_BUILTIN) {
    sn__error(error, SN_ERROR_ARGUMENT, "%d is not a GEMM back end", (int)settings.gemm);
    return NULL;
  }
  sn_runtime *runtime = sn__runtime_create(settings, error);
  if (!runtime) return NULL;
  runtime->isa = (int)isa.floats;
  runtime->integer_isa = (int)isa.integers;
  runtime->isa_name = sn__isa_name(isa.floats);
  runtime->gemm = settings.gemm;
  return runtime;
}
