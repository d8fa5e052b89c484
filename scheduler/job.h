/* Jobs, the order of their accesses, and the groups that they belong to.
 *
 * A job's maker fills in the first fields and submits it. From then on the pool owns it, until it hands the
 * job to `retire`. Every field that changes in between is guarded by the pool's lock, unless it is atomic. */
#ifndef SN_SCHEDULER_JOB_H
#define SN_SCHEDULER_JOB_H

#include "base/list.h"
#include "base/ranking.h"
#include "scheduler/failure.h"

typedef struct sn__job sn__job;
typedef struct sn__group sn__group;
typedef struct sn__pool sn__pool;
typedef struct sn__slice sn__slice;

/* The trace keeps this much of a name or a label, with its terminator. */
enum { SN__LABEL_BYTES = 32 };

/* Priorities run from 0, the lowest. */
enum { SN__PRIORITIES = 3, SN__NO_WORK = -1 };

enum {
  SN__READS = 1 << 0,  /* waits for earlier writes, and takes on their failure */
  SN__WRITES = 1 << 1, /* waits for everything earlier, and holds up everything later */
  SN__COVERS = 1 << 2, /* the write leaves nothing of the old contents, so it clears a failure */
  SN__TRAILS = 1 << 3, /* waits for everything earlier, but holds up no reader */
  /* The first or the last access that the resource has. They tell the trace when an address is reused. */
  SN__CREATES = 1 << 4,
  SN__DESTROYS = 1 << 5
};

/* The unfinished accesses to one resource, as they were submitted. This list is both of the resource's
 * fences: a read is granted when no write is ahead of it, and a write when nothing is. An access leaves the
 * list when its job finishes, so there are no edges to allocate, and nothing refers to a finished job. */
typedef struct sn__order {
  sn__list accesses;
  sn__failure *failure; /* the mark that a failed write left */
  int writers;
  bool lent; /* some job has lent an order of its own in this one's place, to its children */
} sn__order;

typedef struct sn__access {
  sn__order *resource;
  unsigned char mode;

  bool granted;
  sn__order *order; /* where it is listed: the resource, or what the parent lent; NULL for a repeat */
  sn__job *job;
  sn__link link;
} sn__access;

/* One call of a job's `run`: what the thread gives it, and what it answers. */
typedef struct sn__turn {
  int64_t stage, tile, end; /* it is to run the tiles [tile, end) */
  int slot;                 /* below the pool's thread count, and no other thread's meanwhile */
  sn__failure *failure;     /* the tile sets it to fail the job */
  bool again; /* a job of one tile sets it to be run once more, when the children that it has are done */
  /* The job's own. They start as zero, and last from claim to claim until the thread leaves the stage. */
  void *kept;
  int64_t kept_for;
} sn__turn;

/* A stage's tiles. Cancellation and urgent work wait for a claim, which takes from 1 to `most` of them. */
typedef struct sn__tiles {
  uint32_t count; /* below 2^31 */
  uint32_t most;
} sn__tiles;

typedef struct sn__job_type {
  /* Called once, before the first tile. It may fail the job. */
  sn__failure *(*prepare)(sn__job *job);
  /* A job without this takes no thread: it finishes as soon as its accesses are granted. */
  void (*run)(sn__job *job, sn__turn *turn);
  /* Called when a thread leaves a stage, if `run` has set `turn->kept`. */
  void (*drop_kept)(sn__job *job, sn__turn *turn);
  /* The tiles of a stage after the first, and none past the last. Only for SN__JOB_STAGED. */
  sn__tiles (*tiles)(const sn__job *job, int64_t stage);
  /* Names the job for the trace. */
  void (*describe)(const sn__job *job, sn__slice *slice);
  bool is_wait; /* it takes no thread, and the trace shows how long it held others up */
  /* Called with the lock held, when a held job's accesses are granted, and when any job finishes. */
  void (*granted)(sn__job *job);
  void (*finished)(sn__job *job);
  /* Likewise, before a closing pool lets go of a job that the host still holds. */
  void (*abandoned)(sn__job *job);
  /* Called last, exactly once and without the lock, whether or not the job ran or failed. */
  void (*retire)(sn__job *job);
} sn__job_type;

enum {
  /* Not worth another thread: one thread at a time runs a group's small jobs. */
  SN__JOB_SMALL = 1 << 0,
  /* `run`, or `retire`, calls host code. It is left to a worker or a driving thread, and the parent waits
   * for either. */
  SN__JOB_RUNS_HOST = 1 << 1,
  SN__JOB_RETIRES_HOST = 1 << 2,
  /* It does not finish until sn__job_let_go: a pin or an event. */
  SN__JOB_HELD = 1 << 3,
  /* It leaves the marks on what it writes as they were. */
  SN__JOB_INERT = 1 << 4,
  /* Its owner reads `failure` after it has retired, and releases that: a fence or a pin. */
  SN__JOB_KEEPS_FAILURE = 1 << 5,
  /* It may have more stages than one. */
  SN__JOB_STAGED = 1 << 6,
  /* A tile may take milliseconds, so a host thread that waits for something else does not take it. */
  SN__JOB_LONG = 1 << 7,
  /* It is the `job` of an sn__barrier. */
  SN__JOB_BARRIER = 1 << 8,
  /* It stands for a whole group, as the parent of its jobs, and is not counted as work. */
  SN__JOB_ROOT = 1 << 9,
  /* Its parent is such a root. */
  SN__JOB_OF_SCOPE = 1 << 10
};

typedef enum sn__job_state {
  SN__JOB_BLOCKED,
  SN__JOB_READY,     /* listed for a thread to start, or with a `share`, to take up again */
  SN__JOB_RUNNING,   /* threads are at it */
  SN__JOB_GRANTED,   /* held */
  SN__JOB_FINISHING, /* only its children are left */
} sn__job_state;

struct sn__job {
  const sn__job_type *type;
  sn__group *group;
  sn__job *parent; /* the job or the group's root that waits for this one, if any */
  sn__access *accesses;
  sn__order *lent_orders; /* one for each access, if it has children that name the same resources */
  sn__tiles tiles;        /* of the first stage */
  int access_count;
  unsigned short flags;
  _Atomic unsigned char priority; /* raised to the parent's, and to that of any job that waits for it */
  unsigned char callback_delay;   /* how many priorities below the highest its `retire` queues */

  unsigned char state;
  bool started, again;
  int blockers;                /* accesses that are not granted, and its barrier */
  int holds;                   /* 1 until its own work is done, and 1 for each unfinished child */
  struct sn__barrier *barrier; /* that it waits behind */
  struct sn__share *share;     /* once it has started, if it has more than one tile */
  sn__failure *failure;
  sn__link link;     /* in the one list that its state names */
  sn__job *next_due; /* in the inbox, or in a list of jobs to visit while the lock is held */
  sn__link sibling;
  sn__list children;
  uint64_t id, barrier_id, ready_ns; /* for the trace */
};

/* A job that takes no thread. Every later job of its root waits for it, and takes on its failure. */
typedef struct sn__barrier {
  sn__job job;
  sn__list followers;
} sn__barrier;

/* A group's ready jobs of one priority. */
typedef struct sn__lane {
  sn__list small, large;
  sn__ranked ranked; /* by the group's id */
  bool is_listed;
  sn__group *group;
} sn__lane;

/* The jobs of one scope, or the runtime's own. It outlives them. */
struct sn__group {
  _Atomic bool cancelled;
  _Atomic bool small_taken; /* a thread is working through its small jobs */
  char label[SN__LABEL_BYTES];
  int priority;
  uint64_t id; /* older groups have lower ones; the runtime's own is 0 */

  char apart[SN__CACHE_LINE]; /* the scope's thread reads the fields above, as workers write those below */
  bool admitted;              /* it has passed the cap on started scopes */
  uint64_t known, finished;
  sn__barrier *barrier; /* the last one, until it finishes */
  uint64_t barrier_id;
  sn__failure *barrier_failure;
  sn__lane lanes[SN__PRIORITIES];
};

static inline int sn__job_priority(const sn__job *job) {
  return atomic_load_explicit(&job->priority, memory_order_relaxed);
}

#endif
