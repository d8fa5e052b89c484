/* Replays one scope's graph on any number of threads. The jobs take threads in the order in which they become
 * ready, each up to its width, and share their measured work evenly among them. Threads cost nothing to wake,
 * and do not compete for memory, so a real run is slower. */
#include "timeline.h"

#include <math.h>
#include <stdlib.h>

/* The tasks from `first` to `end` are ready and unfinished. Each task is added once. */
typedef struct ready_queue {
  task **items;
  size_t first, end;
} ready_queue;

static ready_queue start(task_list tasks) {
  ready_queue ready = {.items = allocate(tasks.count, sizeof(task *))};
  for (size_t i = 0; i < tasks.count; i++) {
    task *item = tasks.items[i];
    item->left = (double)item->work;
    item->finish = 0;
    item->unmet = 0;
    for (size_t k = 0; k < item->needs.count; k++) item->unmet += item->needs.items[k]->scope == item->scope;
    if (item->unmet == 0) ready.items[ready.end++] = item;
  }
  return ready;
}

static void release_successors(const task *done, ready_queue *ready) {
  for (size_t i = 0; i < done->feeds.count; i++) {
    task *next = done->feeds.items[i];
    if (next->scope != done->scope) continue;
    next->unmet--;
    if (next->unmet == 0) ready->items[ready->end++] = next;
  }
}

double find_span(task_list tasks) {
  ready_queue ready = start(tasks);
  double span = 0;
  for (; ready.first < ready.end; ready.first++) {
    task *item = ready.items[ready.first];
    for (size_t i = 0; i < item->needs.count; i++)
      if (item->needs.items[i]->scope == item->scope)
        item->finish = fmax(item->finish, item->needs.items[i]->finish);
    item->finish += (double)item->work / (double)item->width;
    span = fmax(span, item->finish);
    release_successors(item, &ready);
  }
  free((void *)ready.items);
  return span;
}

/* Runs until the next task is done, and returns how long that took. */
static double advance(ready_queue *ready, int64_t threads) {
  size_t soonest = ready->first;
  double time = INFINITY;
  int64_t idle = threads;
  for (size_t i = ready->first; i < ready->end && idle > 0; i++) {
    const task *item = ready->items[i];
    double needed = item->left / (double)earlier(idle, item->width);
    idle -= item->width;
    if (needed >= time) continue;
    time = needed;
    soonest = i;
  }
  idle = threads;
  for (size_t i = ready->first; i < ready->end && idle > 0; i++) {
    task *item = ready->items[i];
    item->left = fmax(0, item->left - time * (double)earlier(idle, item->width));
    idle -= item->width;
  }
  const task *done = ready->items[soonest];
  for (size_t i = soonest; i > ready->first; i--) ready->items[i] = ready->items[i - 1];
  ready->first++;
  release_successors(done, ready);
  return time;
}

double simulate(task_list tasks, int64_t threads) {
  ready_queue ready = start(tasks);
  double time = 0;
  while (ready.first < ready.end) time += advance(&ready, threads);
  free((void *)ready.items);
  return time;
}
