/* The pool: the graph of jobs, and the threads that run it.
 *
 * One lock guards the whole graph, so a job joins all of its resources at once, and threads cannot form a
 * cycle. It is seldom held for as long as a microsecond, and no hook but those marked so runs under it.
 * Whatever a change to the graph calls for, such as waking a worker or retiring jobs, is done by
 * sn__pool_unlock.
 *
 * In the order of a job's life:
 *
 *   submit.c   brings it to the graph            ready.c   lists it, and chooses what runs next
 *   graph.c    moves it through its states       work.c    is what a thread does while it has a slot
 *   order.c    orders its accesses               share.c   spreads its tiles over threads
 *
 * worker.c and wait.c have the two kinds of thread, and crew.c counts them. */
#ifndef SN_SCHEDULER_POOL_H
#define SN_SCHEDULER_POOL_H

#include "scheduler/crew.h"
#include "scheduler/ready.h"
#include "scheduler/share.h"
#include "scheduler/trace.h"

/* Something that a thread can wait for. It is SN_PENDING, and is then set once, with the lock held. */
typedef struct sn__signal {
  _Atomic int status;
  bool awaited;
} sn__signal;

struct sn__pool {
  sn__heap heap;
  sn__trace trace;
  sn__crew crew;
  sn__shares shares;

  /* Fixed at the start. */
  int threads;
  int worker_count; /* `threads`, or 0 */
  uint64_t spin_ns;
  bool heeds_lulls; /* the host has left the spinning to us */
  size_t max_scopes;
  void (*on_ready)(void *user);
  void *on_ready_user;
  void (*on_worker_start)(int index, void *user);
  void *on_worker_start_user;
  void (*destroy)(sn__pool *pool); /* frees whatever the pool is part of, after the last reference */
  sn__worker *workers;

  /* Written with the lock held, and watched without it. */
  _Alignas(SN__CACHE_LINE) _Atomic int urgency; /* of the best listed job or callback, or SN__NO_WORK */
  _Atomic int idle_waiters;                     /* threads that wait for the pool to be idle */
  _Atomic bool closing, closed, has_many_scopes;

  _Alignas(SN__CACHE_LINE) _Atomic bool is_sought;   /* an idle worker is on its way to the lock */
  _Alignas(SN__CACHE_LINE) _Atomic(sn__job *) inbox; /* submitted, newest first, and not yet in the graph */
  _Alignas(SN__CACHE_LINE) _Atomic int references;   /* every handle holds one */

  _Alignas(SN__CACHE_LINE) uv_mutex_t lock;
  uint64_t lock_count;
  sn__list finished;                  /* jobs for the thread that holds the lock to retire */
  sn__list callbacks[SN__PRIORITIES]; /* jobs for a worker to retire */
  uint64_t submitted, completed;
  int helpers;     /* host threads that work in a worker's place */
  int waiters;     /* threads that sleep on `changed` */
  bool host_knows; /* of the ready work, from `on_ready` or from what its last drive returned */
  sn__ready ready;
  sn__list held;                 /* granted jobs that wait for sn__job_let_go */
  size_t scopes[SN__PRIORITIES]; /* the unfinished ones of each priority or higher */
  uint64_t last_group_id;
  sn__group own; /* of jobs that belong to no scope, and are never cancelled with one */
  uv_cond_t changed;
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

/* Takes the lock, and brings the graph up to date with the inbox. */
void sn__pool_lock(sn__pool *pool);

/* Offers the ready work to other threads, unlocks, and retires the jobs that have finished. That can drop
 * the last reference to the pool. */
void sn__pool_unlock(sn__pool *pool);

/* Whether a job, a callback or a share's tiles are on offer. It needs no lock. */
bool sn__pool_has_work(sn__pool *pool);

/* These need the lock. The first is the offer that unlocking makes: it returns the workers to wake. */
sn__worker *sn__pool_offer(sn__pool *pool);
bool sn__pool_is_idle(sn__pool *pool);
int sn__pool_callback_priority(const sn__pool *pool);
void sn__signal_set(sn__pool *pool, sn__signal *signal, sn_status status);

static inline bool sn__signal_is_set(const sn__signal *signal) {
  return atomic_load_explicit(&signal->status, memory_order_acquire) != SN_PENDING;
}

/* submit.c */

/* The caller holds a reference to the pool, unless the job does. */
void sn__submit_job(sn__pool *pool, sn__job *job);

/* Adds what is in the inbox to the graph, and says whether there was any. It needs the lock. */
bool sn__inbox_drain(sn__pool *pool);

/* Has this thread's submissions to one pool gather, until they are flushed in order under one taking of the
 * lock. Meanwhile nothing may depend on their being in the graph. Beginning returns what ending takes. */
sn__pool *sn__batch_begin(sn__pool *pool);
void sn__batch_flush(void);
void sn__batch_end(sn__pool *outer);

/* graph.c. All need the lock. */

void sn__graph_add(sn__pool *pool, sn__job *job);

/* Adds a group's root. It is held, and is not counted as work, so an open scope leaves the pool idle. */
void sn__graph_add_root(sn__job *root);

/* Ends the host's hold on a job or a root. One that is not granted yet leaves the order at once. */
void sn__job_let_go(sn__pool *pool, sn__job *job);

/* Says that a job's own work is over. */
void sn__graph_work_done(sn__pool *pool, sn__job *job);

/* Queues a job that is not in the graph, for a worker to retire. Its parent, if any, waits for that. */
void sn__graph_queue_callback(sn__pool *pool, sn__job *job);

/* Says that a callback has retired, whose parent may be NULL. */
void sn__graph_child_retired(sn__pool *pool, sn__job *parent);

/* Cancels one group, or with NULL, everything from now on. */
void sn__graph_cancel(sn__pool *pool, sn__group *group);

/* This needs no lock. */
static inline bool sn__job_is_cancelled(const sn__pool *pool, const sn__job *job) {
  return atomic_load_explicit(&job->group->cancelled, memory_order_relaxed) ||
         atomic_load_explicit(&pool->closing, memory_order_relaxed);
}

/* work.c */

typedef enum sn__role {
  SN__WORKER,
  SN__DRIVER, /* a host thread of a workerless runtime */
  SN__HELPER  /* a host thread that waits, in a worker's place. It runs no host code */
} sn__role;

/* A thread that takes part in the pool's work. */
typedef struct sn__runner {
  sn__role role;
  uint64_t deadline_ns;     /* it stops between tiles at this time, unless that is SN_FOREVER */
  const sn__signal *signal; /* and when this is set, which may be NULL */
  const sn__group *awaited; /* the group behind the signal, or NULL */

  int slot;
  sn__group *last_group; /* of the job that it has just finished, until it drops the lock */
  bool has_small;        /* it has taken that group's small jobs */
  bool owes_job;         /* its last callback queued another */
} sn__runner;

typedef enum sn__outcome { SN__WORKED, SN__FOUND_NOTHING, SN__NOT_FOR_ME } sn__outcome;

/* Takes a slot, and works until nothing is left or the runner must stop. The thread is counted as awake. */
sn__outcome sn__work(sn__pool *pool, sn__runner *runner);

/* Whether the runner's signal is set, or its time is up. */
bool sn__runner_must_stop(const sn__runner *runner);

/* What is known of the calling thread, for all pools. */
typedef struct sn__thread {
  bool inside_job; /* or a callback, where nothing may block */
  int slot;
  unsigned callbacks_queued;
} sn__thread;

extern _Thread_local sn__thread sn__this_thread;

/* worker.c */

/* Returns 0 or libuv's error. Whichever workers have started are counted in `worker_count`. */
int sn__start_workers(sn__pool *pool);

/* Watches for work with no lock, until `*until_ns`, which it sets if that is 0. Returns false if the time
 * ran out. It also returns when a runner must stop, or a worker is one too many. `lull` may be NULL. */
struct sn__lull;
bool sn__spin(sn__pool *pool, const sn__runner *runner, struct sn__lull *lull, uint64_t *until_ns);

/* wait.c */

/* Waits for a signal, or with NULL until the pool is idle. Returns SN_OK, SN_PENDING if the time runs out, or
 * SN_ERROR_WOULD_BLOCK. `awaited` is the group behind the signal, or NULL. */
sn_status sn__pool_wait(sn__pool *pool, sn__signal *signal, const sn__group *awaited, uint64_t timeout_ns);

/* The same, but a wait for a signal lends the thread even if it has a time-out. */
sn_status sn__pool_help(sn__pool *pool, sn__signal *signal, const sn__group *awaited, uint64_t timeout_ns);

sn_status sn__pool_drive(sn__pool *pool, uint64_t budget_ns);

#endif
