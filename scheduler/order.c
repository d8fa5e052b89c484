#include "scheduler/order.h"

static sn__access *access_at(sn__link *link) {
  return link ? SN__CONTAINER(link, sn__access, link) : NULL;
}

static bool waits_for_all(unsigned mode) {
  return mode & (SN__WRITES | SN__TRAILS);
}

bool sn__order_admits(const sn__order *order, unsigned mode) {
  return waits_for_all(mode) ? !order->accesses.first : order->writers == 0;
}

/* The first access to a resource is the listed one, and has the modes of all. */
static const sn__access *find_access(const sn__job *job, const sn__order *resource) {
  for (int i = 0; i < job->access_count; i++)
    if (job->accesses[i].resource == resource) return &job->accesses[i];
  return NULL;
}

unsigned sn__order_mode(const sn__job *job, const sn__order *resource) {
  const sn__access *access = find_access(job, resource);
  return access ? access->mode & (SN__READS | SN__WRITES) : 0;
}

void sn__order_lend(sn__job *job, sn__order *lent_orders) {
  job->lent_orders = lent_orders;
  for (int i = 0; i < job->access_count; i++) job->accesses[i].resource->lent = true;
}

static sn__order *order_for(const sn__job *job, sn__order *resource) {
  const sn__job *parent = job->parent;
  const sn__access *held =
      resource->lent && parent && parent->lent_orders ? find_access(parent, resource) : NULL;
  return held ? &parent->lent_orders[held - parent->accesses] : resource;
}

static void grant(sn__access *access) {
  sn__job *job = access->job;
  access->granted = true;
  if ((access->mode & SN__READS) && !job->failure) job->failure = sn__failure_retain(access->order->failure);
}

void sn__order_join(sn__job *job) {
  /* A resource that is named twice gets one access with both modes, or the job would wait for itself. */
  for (int i = 0; i < job->access_count; i++) {
    sn__access *access = &job->accesses[i];
    sn__order *order = order_for(job, access->resource);
    sn__access *last = access_at(order->accesses.last);
    bool repeats = last && last->job == job;
    access->job = job;
    access->granted = false;
    access->order = repeats ? NULL : order;
    if (repeats)
      last->mode |= access->mode;
    else
      sn__list_append(&order->accesses, &access->link);
  }
  for (int i = 0; i < job->access_count; i++) {
    sn__access *access = &job->accesses[i];
    if (!access->order) continue;
    if (waits_for_all(access->mode) ? !access->link.previous : access->order->writers == 0)
      grant(access);
    else
      job->blockers++;
    if (access->mode & SN__WRITES) access->order->writers++;
  }
}

static void unblock(sn__access *access, sn__job **due) {
  if (access->granted) return;
  grant(access);
  sn__job_unblock(access->job, due);
}

static void leave_outcome(const sn__job *job, const sn__access *access) {
  sn__order *order = access->order;
  if (job->flags & SN__JOB_INERT) return;
  if (!job->failure && !(access->mode & SN__COVERS)) return;
  sn__failure_release(order->failure);
  order->failure = sn__failure_retain(job->failure);
}

static bool follows_write(const sn__access *access) {
  const sn__access *ahead = access_at(access->link.previous);
  while (ahead && (ahead->mode & SN__TRAILS)) ahead = access_at(ahead->link.previous);
  return ahead && ((ahead->mode & SN__WRITES) || !ahead->granted);
}

void sn__order_leave(sn__job *job, sn__job **due) {
  for (int i = 0; i < job->access_count; i++) {
    sn__access *access = &job->accesses[i];
    sn__order *order = access->order;
    if (job->lent_orders) sn__failure_release(job->lent_orders[i].failure);
    if (!order) continue;
    if (access->mode & SN__WRITES) {
      order->writers--;
      leave_outcome(job, access);
      sn__access *next = follows_write(access) ? NULL : access_at(access->link.next);
      for (; next && !(next->mode & SN__WRITES); next = access_at(next->link.next))
        if (!waits_for_all(next->mode)) unblock(next, due);
    }
    sn__list_remove(&order->accesses, &access->link);
    if (order->accesses.first) unblock(access_at(order->accesses.first), due);
  }
}

void sn__order_each_blocker(const sn__job *job, int priority, void (*visit)(sn__job *blocker, void *context),
                            void *context) {
  for (int i = 0; i < job->access_count; i++) {
    const sn__access *access = &job->accesses[i];
    if (!access->order || access->granted) continue;
    bool all = waits_for_all(access->mode);
    for (sn__access *ahead = access_at(access->link.previous); ahead;
         ahead = access_at(ahead->link.previous)) {
      if (all || (ahead->mode & SN__WRITES)) visit(ahead->job, context);
      if (ahead->mode & SN__WRITES) break;
      /* A reader that is urgent enough has been to the same write, so a run of readers is walked once. */
      if (!all && atomic_load_explicit(&ahead->job->priority, memory_order_relaxed) >= priority) break;
    }
  }
}
