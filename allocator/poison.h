/* Caches hide misuse from AddressSanitizer unless they tell it what is off limits. */
#ifndef SN_ALLOCATOR_POISON_H
#define SN_ALLOCATOR_POISON_H

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define SN__POISON(start, bytes) __asan_poison_memory_region(start, bytes)
#define SN__UNPOISON(start, bytes) __asan_unpoison_memory_region(start, bytes)
#else
#define SN__POISON(start, bytes) ((void)(start), (void)(bytes))
#define SN__UNPOISON(start, bytes) ((void)(start), (void)(bytes))
#endif

#endif
