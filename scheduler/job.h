/* Jobs, the order of their accesses, and the groups that they belong to.
 *
 * A job's maker fills in the first fields and submits it. From then on the pool owns it, until it hands the
 * job to `retire`. Every field that changes in between is guarded by the pool's lock, unless it is atomic. */
#ifndef SN_SCHEDULER_JOB_H
#define SN_SCHEDULER_JOB_H

#include "scheduler/failure.h"
#include "scheduler/list.h"

typedef struct sn__job sn__job;
typedef struct sn__group sn__group;
typedef struct sn__pool sn__pool;
typedef struct sn__shortcut sn__shortcut;
typedef struct sn__slice sn__slice;

/* Priorities run from 0, the lowest. */
enum { SN__PRIORITIES = 3 };

enum {
  SN__READS = 1 << 0,  /* waits for earlier writes, and takes on their failure */
  SN__WRITES = 1 << 1, /* waits for everything earlier, and holds up everything later */
  SN__COVERS = 1 << 2, /* the write leaves nothing of the old contents, so it clears a failure */
  SN__TRAILS = 1 << 3  /* waits for everything earlier, but holds up no reader */
};

/* The unfinished accesses to one resource, as they were submitted. This list is both of the resource's
 * fences: a read is granted when no write is ahead of it, and a write when nothing is. An access leaves the
 * list when its job finishes, so there are no edges to allocate, and nothing refers to a finished job. */
typedef struct sn__order {
  sn__list accesses;
  sn__failure *failure; /* the mark that a failed write left */
  uint64_t last_slice;  /* the last write, in the trace */
  int writers;
  bool lent; /* some job has stood in for it towards its children */
} sn__order;

typedef struct sn__access {
  sn__order *resource;
  unsigned char mode;

  bool granted;
  sn__order *order; /* where it is listed: the resource, or the parent's stand-in. NULL for a repeat */
  sn__job *job;
  sn__link link;
} sn__access;

/* What a tile gets from the thread that runs it. */
typedef struct sn__turn {
  int64_t stage, tile, end; /* it is to run the tiles [tile, end) */
  int slot;                 /* below the pool's thread count, and no other thread's meanwhile */
  sn__failure *failure;     /* the tile sets it to fail the job */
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
  /* The tiles of a stage after the first, and none past the last. Called with the lock held. */
  sn__tiles (*tiles)(const sn__job *job, int64_t stage);
  /* Names the job for the trace. */
  void (*describe)(const sn__job *job, sn__slice *slice);
  /* Called with the lock held, when a held job's accesses are granted, and when any job finishes. */
  void (*granted)(sn__job *job);
  void (*finished)(sn__job *job);
  /* Called last, exactly once and without the lock, whether or not the job ran or failed. */
  void (*retire)(sn__job *job);
  /* See brief.h. It may be NULL. */
  const sn__shortcut *shortcut;
} sn__job_type;

enum {
  /* Not worth another thread: one thread at a time runs a group's small jobs. */
  SN__JOB_SMALL = 1 << 0,
  /* `run`, or `retire`, calls host code. It is left to a worker or a driving thread, and the parent waits
   * for either. */
  SN__JOB_RUNS_HOST = 1 << 1,
  SN__JOB_RETIRES_HOST = 1 << 2,
  /* It does not finish until sn__job_let_go: a pin. */
  SN__JOB_HELD = 1 << 3,
  /* It leaves the marks on what it writes as they were: a pin that was given up. */
  SN__JOB_INERT = 1 << 4,
  /* Its owner reads `failure` after it has retired, and releases that: a fence or a pin. */
  SN__JOB_KEEPS_FAILURE = 1 << 5,
  /* Its cost is not known, but many like it came before. It counts as small while those form a stream. */
  SN__JOB_REPEATS = 1 << 6
};

typedef enum sn__job_state {
  SN__JOB_BLOCKED,
  SN__JOB_READY,     /* in its group's lane */
  SN__JOB_SPLIT,     /* started, and listed for more threads to join */
  SN__JOB_RUNNING,   /* its threads have all the tiles that are left */
  SN__JOB_GRANTED,   /* held, and listed as such */
  SN__JOB_FINISHING, /* only its children are left */
} sn__job_state;

struct sn__job {
  const sn__job_type *type;
  sn__group *group;
  sn__job *parent; /* the job or the group's root that waits for this one, if any */
  sn__access *accesses;
  sn__order *stand_ins; /* one for each access, if it has children that name the same resources */
  sn__tiles tiles;      /* of the current stage */
  int access_count;
  unsigned char flags;
  _Atomic unsigned char priority; /* raised to the parent's, and to that of any job that waits for it */

  unsigned char state;
  bool started;
  _Atomic bool prepared, stopped;
  short runners;
  int blockers; /* accesses that are not granted */
  int holds;    /* 1 until its own work is done, and 1 for each unfinished child */
  int64_t stage;
  _Atomic uint64_t claims; /* how many tiles have been taken from each half of the stage */
  sn__failure *failure;
  sn__link link;     /* in the one list that its state names */
  sn__job *next_due; /* in a list of jobs to visit, while the lock is held */
  sn__link sibling;
  sn__list children;
  uint64_t id, ready_ns, last_slice; /* for the trace */
};

/* Whether a job that is in the graph stands for a whole group. */
static inline bool sn__job_is_root(const sn__job *job) {
  return job->id == 0;
}

/* A group's ready jobs of one priority. */
typedef struct sn__lane {
  sn__list jobs;
  sn__link link;
  sn__group *group;
} sn__lane;

/* The jobs of one scope, or the runtime's own. It outlives them. */
struct sn__group {
  _Atomic bool cancelled;
  char label[32];
  int priority;
  uint64_t id; /* older groups have lower ones; the runtime's own is 0 */
  uint64_t begin_ns;
  bool admitted;      /* it has passed the cap on started scopes */
  bool running_small; /* a thread is at one of its small jobs */
  uint64_t known, finished;
  sn__lane lanes[SN__PRIORITIES];
};

#endif
