/* What every other header builds on: the version, statuses, errors and options.
 *
 * These rules hold for every function, unless its comment says otherwise.
 *
 * Ownership.  Handles are opaque. A function borrows its arguments, and copies data, names, shapes and
 *             options before it returns. Retain and release accept NULL.
 * Blocking.   Only the few functions that are marked "Blocks" wait for compute or for a file.
 * Threads.    Any thread may call any function, and so may a job or a callback. A scope belongs to one
 *             thread at a time.
 * Versions.   Later versions may add values to any enum, so treat an unknown status as an error. They may
 *             also reword messages and the trace's texts, tune defaults, and round results differently.
 *             Any change that needs an edit to a program has its step in CHANGELOG.md. */
#ifndef SENNET_BASE_H
#define SENNET_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SN_BEGIN_DECLS extern "C" {
#define SN_END_DECLS }
#else
#define SN_BEGIN_DECLS
#define SN_END_DECLS
#endif

#define SN_API __attribute__((visibility("default")))

SN_BEGIN_DECLS

#define SN_VERSION_MAJOR 0
#define SN_VERSION_MINOR 1
#define SN_VERSION_PATCH 0

/* The version of these headers as one number that only grows: 1.2.3 is 10203. */
#define SN_VERSION (SN_VERSION_MAJOR * 10000 + SN_VERSION_MINOR * 100 + SN_VERSION_PATCH)

/* The SN_VERSION of the library that is running. */
SN_API int sn_version(void);

typedef struct sn_runtime sn_runtime;
typedef struct sn_scope sn_scope;
typedef struct sn_fence sn_fence;
typedef struct sn_tensor sn_tensor;

typedef enum sn_status {
  SN_OK = 0,
  SN_PENDING = 1,             /* not finished yet */
  SN_CANCELLED = 2,           /* the work, or work that it needed, was cancelled */
  SN_ERROR_ARGUMENT = 3,      /* an argument or option makes no sense */
  SN_ERROR_SHAPE = 4,         /* shapes do not fit together */
  SN_ERROR_TYPE = 5,          /* an op does not take this element type */
  SN_ERROR_RANGE = 6,         /* an index in the data is out of range */
  SN_ERROR_OUT_OF_MEMORY = 7, /* the system or the runtime's memory limit refused */
  SN_ERROR_LIMIT = 8,         /* past one of the library's stated limits */
  SN_ERROR_WOULD_BLOCK = 9,   /* the queue is full, or a job or callback asked to wait */
  SN_ERROR_TIMEOUT = 10,      /* a pin was not granted in time */
  SN_ERROR_IO = 11,           /* a file or a system resource could not be used */
  SN_ERROR_FORMAT = 12,       /* a file is damaged or of another kind */
  SN_ERROR_UNSUPPORTED = 13,  /* a valid model uses something that Sennet lacks */
  SN_ERROR_JOB = 14           /* a host job reported a failure of its own */
} sn_status;

/* A short phrase for a status, in static storage. */
SN_API const char *sn_status_name(sn_status status);

/* The cause of a failure. The caller supplies the storage, or NULL where it does not care. A call that
 * succeeds leaves it untouched. */
typedef struct sn_error {
  sn_status code;
  char message[1020];
} sn_error;

/* Time-outs and budgets are in nanoseconds. This one never runs out. */
#define SN_FOREVER UINT64_MAX

/* Options for one call: SN_OPTIONS(sn_scope_options, .label = "camera").
 *
 * An options struct starts with its size, so that later versions can add fields. Zero is every field's
 * default, and NULL stands for a struct of defaults. In C++, start from sn_defaults<type>(). */
#define SN_OPTIONS(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})

SN_END_DECLS

#ifdef __cplusplus
extern "C++" {
/* An options struct with its size set, and every other field at its default. */
template <typename Options> Options sn_defaults() {
  Options options{};
  options.size = sizeof options;
  return options;
}
}
#endif

#endif
