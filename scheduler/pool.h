/* The pool: the graph of jobs, and the threads that run it.
 *
 * One lock guards the whole graph, so a job joins all of its resources at once, and threads cannot form a
 * cycle. It is seldom held for as long as a microsecond: tiles are claimed with atomics, and no hook but
 * those marked so runs under it. Whatever a change to the graph calls for, such as waking a worker or
 * retiring jobs, is done by sn__pool_unlock.
 *
 * graph.c moves jobs through their states, run.c runs their tiles, pool.c has the threads, and stream.c
 * spares them the lock in a flood of tiny jobs. */
#ifndef SN_SCHEDULER_POOL_H
#define SN_SCHEDULER_POOL_H

#include "scheduler/ready.h"
#include "scheduler/stream.h"
#include "scheduler/trace.h"

enum { SN__MAX_THREADS = 256 };

/* Callbacks are more urgent than any job. */
enum { SN__CALLBACK_PRIORITY = SN__PRIORITIES };

/* Something that a thread can wait for. It is SN_PENDING, and is then set once, with the lock held. */
typedef struct sn__signal {
  _Atomic int status;
  bool awaited;
} sn__signal;

typedef struct sn__worker {
  sn__pool *pool;
  uv_thread_t thread;
  uv_sem_t wake;
  struct sn__worker *next_asleep;
  int index;
} sn__worker;

struct sn__pool {
  sn__heap heap;
  sn__trace trace;

  /* Fixed at the start. */
  int threads;
  int worker_count; /* `threads`, or 0 */
  uint64_t spin_ns;
  bool heeds_lulls; /* the host has left the spinning to us */
  size_t max_scopes;
  void (*on_ready)(void *user);
  void *on_ready_user;
  void (*destroy)(sn__pool *pool); /* frees whatever the pool is part of, after the last reference */
  sn__worker *workers;

  /* Written with the lock held, and watched without it. */
  _Alignas(SN__CACHE_LINE) _Atomic int urgency; /* the priority of the best work on offer, or SN__NO_WORK */
  _Atomic int awake; /* workers and helping host threads that are at work or spinning */
  _Atomic bool closing;
  _Atomic bool in_lull; /* see lull.h */

  _Alignas(SN__CACHE_LINE) _Atomic int references; /* every handle holds one */

  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;
  sn__list finished;  /* jobs for the thread that holds the lock to retire */
  sn__list callbacks; /* jobs for a worker to retire */
  uint64_t submitted, completed;
  int busy;    /* threads that hold a slot */
  int helpers; /* host threads among `awake` */
  int waiters; /* threads that sleep on `changed` */
  bool closed;
  bool host_knows; /* of the ready work, from `on_ready` or from what its last drive returned */
  sn__worker *asleep;
  sn__ready ready;
  sn__list held;                 /* granted jobs that wait for sn__job_let_go */
  size_t scopes[SN__PRIORITIES]; /* the unfinished ones of each priority or higher */
  uint64_t last_group_id;
  sn__group own; /* of jobs that belong to no scope, and are never cancelled with one */
  uv_cond_t changed;
  bool slots[SN__MAX_THREADS];

  sn__stream stream;
};

/* pool.c */

/* Starts a zeroed pool, with one reference. The options' thread count and allocator are already settled. On
 * failure nothing is left to undo. */
bool sn__pool_init(sn__pool *pool, const sn_runtime_options *options, sn_error *error);

/* Cancels all jobs, waits for them and joins the workers. Later jobs are cancelled as they are submitted. */
void sn__pool_close(sn__pool *pool);

void sn__pool_retain(sn__pool *pool);
void sn__pool_release(sn__pool *pool);

/* The last step of `destroy`. */
void sn__pool_free(sn__pool *pool);

static inline void sn__pool_lock(sn__pool *pool) {
  sn__lock(&pool->lock);
  if (pool->ready.streamed) sn__stream_drain(pool);
}

/* Offers the ready work to other threads, unlocks, and retires the jobs that have finished. That can drop
 * the last reference to the pool. */
void sn__pool_unlock(sn__pool *pool);

/* The last step for a finished job. It needs no lock. */
void sn__job_retire(sn__job *job);

/* Waits for a signal, or with NULL until the pool is idle. Returns SN_OK, SN_PENDING if the time runs out, or
 * SN_ERROR_WOULD_BLOCK. */
sn_status sn__pool_wait(sn__pool *pool, sn__signal *signal, uint64_t timeout_ns);

sn_status sn__pool_drive(sn__pool *pool, uint64_t budget_ns);

/* Needs the lock. */
void sn__signal_set(sn__pool *pool, sn__signal *signal, sn_status status);

/* Whether this thread is inside a job or a callback, of any pool, where nothing may block. */
bool sn__inside_job(void);

/* The slot of the job that this thread is running. */
int sn__this_slot(void);

/* graph.c. All but sn__submit_job need the lock. */

void sn__submit_job(sn__pool *pool, sn__job *job);

/* Has this thread's submissions to one pool gather, until they are flushed in order under one taking of the
 * lock. Meanwhile nothing may depend on their being in the graph. These need no lock, and do not nest. */
void sn__batch_begin(sn__pool *pool);
void sn__batch_flush(void);
void sn__batch_end(void);

void sn__graph_add(sn__pool *pool, sn__job *job);

/* Counts a job that has come and gone without being added. */
static inline void sn__graph_count_unlisted(sn__pool *pool, sn__group *group) {
  pool->submitted++;
  pool->completed++;
  group->known++;
  group->finished++;
}

/* Adds the job that stands for a whole group, as the parent of its jobs. It is held, and is not counted as
 * work, so an open scope does not keep the pool from being idle. */
void sn__graph_add_root(sn__job *root);

/* Ends the host's hold on a job or a root. A job that is not granted yet will finish as soon as it is. */
void sn__job_let_go(sn__pool *pool, sn__job *job);

/* Says that a job's own work is over. */
void sn__graph_work_done(sn__pool *pool, sn__job *job);

/* Says that a job from `callbacks` has retired. Its parent, which may be NULL, has waited for that. */
void sn__graph_child_retired(sn__pool *pool, sn__job *parent);

/* Cancels one group, or with NULL, everything from now on. */
void sn__graph_cancel(sn__pool *pool, sn__group *group);

static inline bool sn__job_is_cancelled(const sn__pool *pool, const sn__job *job) {
  return atomic_load_explicit(&job->group->cancelled, memory_order_relaxed) ||
         atomic_load_explicit(&pool->closing, memory_order_relaxed);
}

/* run.c */

/* A thread that takes part in the pool's work. */
typedef struct sn__runner {
  int slot;
  uint64_t last_group;
  uint64_t deadline_ns;     /* it stops between tiles at this time, unless that is SN_FOREVER */
  const sn__signal *signal; /* and when this is set */
  sn__pace pace;
} sn__runner;

/* Takes a job that sn__ready_next chose, and runs tiles until none is left or something matters more. It is
 * called with the lock held, and drops it meanwhile. */
void sn__run_job(sn__pool *pool, sn__runner *runner, sn__job *job);

/* The start of that: it counts one more thread as being at the job. */
void sn__job_enter(sn__pool *pool, sn__job *job);

/* cpus.c */

/* How many threads can compute at once, given the affinity mask and the cgroup's quota. */
int sn__available_cpus(void);

/* The tightest CPU quota, rounded up, of the cgroups that a membership file like /proc/self/cgroup names
 * under the folder where they are mounted. 0 if there is none. */
int sn__cgroup_cpus(const char *membership, const char *mount);

#endif
