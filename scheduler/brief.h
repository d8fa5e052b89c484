/* A job in brief: what crosses to another core in place of its record, which is five times as large.
 *
 * Any job can be named by one. A job whose type has a shortcut can also be run from it, if there is nothing
 * to wait for. Its record is then never read, and never joins the graph. */
#ifndef SN_SCHEDULER_BRIEF_H
#define SN_SCHEDULER_BRIEF_H

#include "scheduler/job.h"
#include "scheduler/lock.h"

enum { SN__BRIEF_OPERANDS = 11 };

typedef struct sn__brief {
  _Alignas(SN__CACHE_LINE) sn__job *job;
  const sn__shortcut *shortcut; /* NULL if the job needs its record */
  uint32_t record_bytes;

  /* The shortcut's own, except that `count` says how much of the brief is in use. */
  uint16_t count;
  uint16_t writes; /* a bit for each operand */
  void (*function)(void);
  void *user;
  void *operands[SN__BRIEF_OPERANDS];
} sn__brief;

struct sn__shortcut {
  /* Returns false, with the brief untouched, if the job has too much to it. */
  bool (*abridge)(const sn__job *job, sn__brief *brief);
  /* Whether sn__order_is_clear holds for every access, and `prepare` would do nothing. It needs the lock. */
  bool (*is_clear)(const sn__brief *brief);
  /* Stands in for the type's `run`. */
  void (*run)(const sn__brief *brief, sn__turn *turn);
};

/* Whether it reaches into its second cache line. */
static inline bool sn__brief_is_long(const sn__brief *brief) {
  return offsetof(sn__brief, operands) + brief->count * sizeof(void *) > SN__CACHE_LINE;
}

/* A job's record ends with its accesses, or soon after. */
static inline size_t sn__record_bytes(const sn__job *job) {
  return (size_t)((const char *)&job->accesses[job->access_count] - (const char *)job) + sizeof(void *);
}

#endif
