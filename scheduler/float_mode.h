/* The thread's floating-point mode. Jobs round to nearest and trap on nothing. Products and the host's jobs
 * also flush denormals, which are slow on many CPUs and turn up in any decaying signal. */
#ifndef SN_SCHEDULER_FLOAT_MODE_H
#define SN_SCHEDULER_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

/* MXCSR: all exceptions masked; and also flush to zero, and denormals are zero. */
enum { SN__EXACT_FLOAT_MODE = 0x1f80, SN__FLUSHING_FLOAT_MODE = 0x9fc0 };

/* Returns the old mode. Writing the register stalls, so the flags of past exceptions are no reason to. */
static inline uint64_t sn__swap_float_mode(uint64_t mode) {
  enum { EXCEPTION_FLAGS = 0x3f };
  uint64_t old = __builtin_ia32_stmxcsr();
  if ((old ^ mode) & ~(uint64_t)EXCEPTION_FLAGS) __builtin_ia32_ldmxcsr((unsigned)mode);
  return old;
}

#elif defined(__aarch64__)

enum { SN__EXACT_FLOAT_MODE = 0, SN__FLUSHING_FLOAT_MODE = 1 << 24 }; /* FPCR */

static inline uint64_t sn__swap_float_mode(uint64_t mode) {
  uint64_t old;
  __asm__ volatile("mrs %0, fpcr" : "=r"(old));
  if (old != mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  return old;
}

#else

enum { SN__EXACT_FLOAT_MODE = 0, SN__FLUSHING_FLOAT_MODE = 0 };

static inline uint64_t sn__swap_float_mode(uint64_t mode) {
  return mode;
}

#endif
#endif
