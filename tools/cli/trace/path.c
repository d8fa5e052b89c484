/* Walks back from a scope's end, each time to the task that was the last to let the present one go, and gives
 * every nanosecond on the way to one cause. */
#include "timeline.h"

/* Of the tasks that ended after `from` and by `to`, the last; or NULL. */
static const task *last_to_end(task_list tasks, int64_t from, int64_t to) {
  const task *last = NULL;
  for (size_t i = 0; i < tasks.count; i++) {
    const task *item = tasks.items[i];
    if (item->end > (last ? last->end : from) && item->end <= to) last = item;
  }
  return last;
}

/* The runtime's own jobs have no parent. One that a scope waits for was made by the job of that scope which
 * was running at the time, as when a model's first run plans and has its weights packed. */
static const task *find_maker(task_list tasks, const task *made) {
  int64_t ready = made->begin - made->queued;
  for (size_t i = 0; made->scope == RUNTIME_SCOPE && made->kind == JOB && i < tasks.count; i++)
    if (tasks.items[i]->kind == JOB && tasks.items[i]->begin < ready && ready <= tasks.items[i]->end)
      return tasks.items[i];
  return NULL;
}

static cause cause_of(const task *item, const record *scope) {
  switch (item->kind) {
  case PIN: return HELD_PIN;
  case EVENT: return OPEN_EVENT;
  case FENCE: return OPEN_FENCE;
  default: return item->scope == scope->scope ? OWN_JOBS : OTHER_JOBS;
  }
}

/* A job that no thread was on for a while had given way to more urgent work. */
static void add_step(critical_path *path, const record *scope, step taken) {
  const task *item = taken.task;
  int64_t length = taken.end - taken.begin, idle = 0;
  if (item->busy < item->end - item->begin)
    idle = (int64_t)((double)length * (1 - (double)item->busy / (double)(item->end - item->begin)));
  path->spent[cause_of(item, scope)] += length - idle;
  path->spent[NO_THREAD] += idle;
  int64_t queued = earlier(taken.delay, item->queued);
  path->spent[NO_THREAD] += queued;
  path->spent[NOT_SUBMITTED] += taken.delay - queued;
  if (item->kind == JOIN) return;
  path->steps = grow(path->steps, path->count, sizeof *path->steps);
  path->steps[path->count++] = taken;
}

static void reverse(critical_path *path) {
  for (size_t i = 0; i < path->count / 2; i++) {
    step other = path->steps[path->count - 1 - i];
    path->steps[path->count - 1 - i] = path->steps[i];
    path->steps[i] = other;
  }
}

critical_path find_critical_path(const timeline *self, const record *scope) {
  critical_path path = {0};
  task_list own = tasks_of(self, scope->scope);
  const task *item = last_to_end(own, scope->begin, scope->end);
  int64_t time = item ? item->end : scope->begin;
  path.spent[NOT_SUBMITTED] = scope->end - time;
  /* The count ends the cycles that a damaged file may have. */
  for (size_t left = self->task_count; item && left > 0; left--) {
    const task *before = last_to_end(item->needs, scope->begin, INT64_MAX);
    if (!before) before = find_maker(own, item);
    int64_t freed = before ? before->end : scope->begin;
    /* A wait is to blame only once what it waits for is done. A parent may go on after its child starts. */
    int64_t begin = earlier(time, later(item->begin, is_wait(item->kind) ? freed : scope->begin));
    freed = earlier(freed, begin);
    add_step(&path, scope, (step){.task = item, .begin = begin, .end = time, .delay = begin - freed});
    time = freed;
    item = time > scope->begin ? before : NULL;
  }
  reverse(&path);
  return path;
}
