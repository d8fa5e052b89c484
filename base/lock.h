/* Taking a mutex that is only ever held for a moment. */
#ifndef SN_BASE_LOCK_H
#define SN_BASE_LOCK_H

#include <uv.h>

#define SN__CACHE_LINE 64

/* Tells the core that this is a spin. It takes a few tens of nanoseconds. */
static inline void sn__relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Asks for memory that another core wrote last, with the right to write it. */
static inline void sn__prefetch_to_write(const void *start, size_t bytes) {
  const uintptr_t end = (uintptr_t)start + bytes;
  for (uintptr_t line = (uintptr_t)start & -(uintptr_t)SN__CACHE_LINE; line < end; line += SN__CACHE_LINE) {
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(line)); /* the builtin only reads, on the baseline */
#else
    __builtin_prefetch((const void *)line, 1); /* NOLINT(performance-no-int-to-ptr) */
#endif
  }
}

/* Sleeping would cost a hundred times more than the wait, so this retries first. The pauses between tries
 * double, which lets a busy holder keep the lock, and the lines that it guards, in its own cache. */
static inline void sn__lock(uv_mutex_t *mutex) {
  enum { FIRST_PAUSES = 4, LAST_PAUSES = 1024 }; /* some tens of microseconds in all */
  for (int pauses = FIRST_PAUSES; pauses <= LAST_PAUSES; pauses *= 2) {
    if (uv_mutex_trylock(mutex) == 0) return;
    for (int i = 0; i < pauses; i++) sn__relax();
  }
  uv_mutex_lock(mutex);
}

static inline void sn__unlock(uv_mutex_t *mutex) {
  uv_mutex_unlock(mutex);
}

#endif
