/* Carries jobs from a scope's thread, the poster, to the worker that follows it, and finished ones back.
 *
 * It is a ring each way. The reader is whoever holds the pool's lock. It catches up with the poster only in
 * an exchange, so the two cores meet once for many jobs. */
#ifndef SN_SCHEDULER_MAILBOX_H
#define SN_SCHEDULER_MAILBOX_H

#include "scheduler/brief.h"

enum {
  SN__MAILBOX_SIZE = 512,
  SN__MAILBOX_BATCH = 128 /* the most jobs that the reader should take or return between exchanges */
};

typedef struct sn__spent {
  sn__job *job;
  size_t moved_bytes; /* of its record, into the reader's cache. 0 if it never joined the graph */
} sn__spent;

/* How many items one side has put in its own ring, and taken out of the other's. The counts wrap round. */
typedef struct sn__mail_side {
  _Alignas(SN__CACHE_LINE) unsigned put, taken;
  unsigned other_put, other_taken; /* as it last saw them */
  _Alignas(SN__CACHE_LINE) _Atomic unsigned shown_put;
  _Atomic unsigned shown_taken;
} sn__mail_side;

typedef struct sn__mailbox {
  /* The group that may post, or NULL. It is only compared, since it may have gone. Writing it takes both
   * locks. */
  _Alignas(SN__CACHE_LINE) const sn__group *_Atomic group;

  _Alignas(SN__CACHE_LINE) uv_mutex_t lock; /* guards the poster's side, and comes after the pool's */
  sn__mail_side poster, reader;

  sn__brief briefs[SN__MAILBOX_SIZE];
  sn__spent spent[SN__MAILBOX_SIZE];

  sn__spent returns[SN__MAILBOX_BATCH]; /* the reader's, for its next exchange */
  unsigned return_count;
  unsigned lately_taken; /* since its last one */
  unsigned due;          /* how many it had handed back when it last checked on them */
} sn__mailbox;

typedef enum sn__posting { SN__POSTED, SN__MAILBOX_FULL, SN__MAILBOX_CLOSED } sn__posting;

/* For the poster, with no lock held. It also retires a job or two that have come back. If `unused` points to
 * NULL, it may leave there, unretired, one that never joined the graph. */
sn__posting sn__mailbox_post(sn__mailbox *mailbox, sn__job *job, sn__job **unused);

/* The rest are for the reader. */

/* Opens the mailbox to a group, or with NULL closes it. Returned jobs that are left go on `unretired`. */
void sn__mailbox_open(sn__mailbox *mailbox, const sn__group *group, sn__list *unretired);

/* Frees the places of the briefs that were taken, sends off the returns, and sees what is new. */
void sn__mailbox_exchange(sn__mailbox *mailbox);

/* How many briefs were there at the last exchange, and have not been taken. */
static inline unsigned sn__mailbox_waiting(const sn__mailbox *mailbox) {
  return mailbox->reader.other_put - mailbox->reader.taken;
}

/* The oldest of those. It is good until the next exchange. */
const sn__brief *sn__mailbox_take(sn__mailbox *mailbox);

/* For a reader that needed a job's record, and so is likely to need the next ones. */
void sn__mailbox_prefetch_records(sn__mailbox *mailbox);

/* Hands back a finished job for the poster to retire, unless there is no room. It may make an exchange. */
bool sn__mailbox_return(sn__mailbox *mailbox, sn__spent spent);

/* A poster that has paused retires nothing. So if it has left any job that was handed back before the last
 * such check, this puts them all on `unretired`. It may make an exchange. */
void sn__mailbox_check_returns(sn__mailbox *mailbox, sn__list *unretired);

#endif
