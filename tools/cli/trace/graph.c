/* Makes tasks of a trace's records, and links each to those that it had to wait for. */
#include "timeline.h"

#include <stdlib.h>

/* A slice comes before those inside it. */
static int by_thread(const void *left, const void *right) {
  const record *a = left, *b = right;
  if (a->thread != b->thread) return compare_numbers(a->thread, b->thread);
  return a->begin != b->begin ? compare_numbers(a->begin, b->begin) : compare_numbers(b->end, a->end);
}

static bool is_part_of_task(const record *item) {
  return item->job > 0 && item->end >= 0 &&
         (item->kind == JOB || item->kind == SKIPPED_JOB || is_wait(item->kind));
}

/* The records that make no task come first. */
static int by_job(const void *left, const void *right) {
  const record *a = left, *b = right;
  int order = compare_numbers(is_part_of_task(a) ? a->job : 0, is_part_of_task(b) ? b->job : 0);
  return order ? order : compare_numbers(a->begin, b->begin);
}

static int by_scope(const void *left, const void *right) {
  const task *a = *(task *const *)left, *b = *(task *const *)right;
  return a->scope != b->scope ? compare_numbers(a->scope, b->scope) : compare_numbers(a->begin, b->begin);
}

static int by_number(const void *left, const void *right) {
  return compare_numbers(*(const int64_t *)left, *(const int64_t *)right);
}

/* A job may run another inside its own slice, and that time must not count twice. */
static void measure_nesting(timeline *self) {
  qsort(self->records, self->record_count, sizeof *self->records, by_thread);
  record **open = allocate(self->record_count, sizeof *open);
  size_t depth = 0;
  for (record *slice = self->records; slice < self->records + self->record_count; slice++) {
    if (slice->kind != JOB) continue;
    while (depth > 0 && (open[depth - 1]->thread != slice->thread || open[depth - 1]->end < slice->end))
      depth--;
    if (depth > 0) open[depth - 1]->nested += slice->end - slice->begin;
    open[depth++] = slice;
  }
  free((void *)open);
}

/* Appends a task that has what `job` says of the whole job, and no slices yet. */
static task *add_task(timeline *self, const task *job, const record *first) {
  self->tasks = grow(self->tasks, self->task_count, sizeof *self->tasks);
  task *added = &self->tasks[self->task_count++];
  *added = *job;
  added->slices = first;
  added->begin = first->begin;
  added->end = first->begin;
  return added;
}

static void add_slice(task *self, const record *slice) {
  self->slice_count++;
  self->queued = later(self->queued, slice->queued);
  if (slice->kind == JOB) self->work += later(0, slice->end - slice->begin - slice->nested);
  self->busy += later(0, slice->end - later(self->end, slice->begin));
  self->end = later(self->end, slice->end);
}

static void add_job(timeline *self, const record *slices, size_t count, bool has_children) {
  task job = {.kind = slices->kind, .job = slices->job, .scope = slices->scope, .width = 1}, *current = NULL;
  for (size_t i = 0; i < count; i++) {
    job.parent = later(job.parent, slices[i].parent);
    job.width = later(job.width, slices[i].width);
  }
  for (size_t i = 0; i < count; i++) {
    if (!current || (has_children && slices[i].begin >= current->end))
      current = add_task(self, &job, &slices[i]);
    add_slice(current, &slices[i]);
  }
  if (!has_children) return;
  int64_t end = self->tasks[self->task_count - 1].end;
  task *join = add_task(self, &job, slices);
  join->kind = JOIN;
  join->begin = end;
  join->end = end;
}

static void make_tasks(timeline *self) {
  size_t count = self->record_count;
  const record *records = self->records;
  int64_t *parents = allocate(count, sizeof *parents);
  for (size_t i = 0; i < count; i++) parents[i] = records[i].parent;
  qsort(parents, count, sizeof *parents, by_number);
  for (size_t first = 0, end; first < count; first = end) {
    end = first + 1;
    if (!is_part_of_task(&records[first])) continue;
    while (end < count && records[end].job == records[first].job) end++;
    bool has_children = bsearch(&records[first].job, parents, count, sizeof *parents, by_number) != NULL;
    add_job(self, &records[first], end - first, has_children);
  }
  free(parents);
}

/* How many tasks belong to earlier jobs, or to this one and began by `time`. */
static size_t count_up_to(const timeline *self, int64_t job, int64_t time) {
  size_t low = 0, high = self->task_count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    const task *at = &self->tasks[middle];
    if (at->job < job || (at->job == job && at->begin <= time))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* The job's last task to have begun by `time`, or NULL. */
static task *task_at(const timeline *self, int64_t job, int64_t time) {
  size_t count = count_up_to(self, job, time);
  return count > 0 && self->tasks[count - 1].job == job ? &self->tasks[count - 1] : NULL;
}

/* The task whose end is the job's. */
static task *completion_of(const timeline *self, int64_t job) {
  return task_at(self, job, INT64_MAX);
}

static void extend_joins(const timeline *self, const task *child) {
  task *join = completion_of(self, child->parent);
  for (; join && join->end < child->end; join = completion_of(self, join->parent)) {
    join->begin = child->end;
    join->end = child->end;
  }
}

static void append(task_list *list, task *item) {
  list->items = grow((void *)list->items, list->count, sizeof *list->items);
  list->items[list->count++] = item;
}

static void link_tasks(task *from, task *to) {
  if (!from || !to || from == to) return;
  append(&from->feeds, to);
  append(&to->needs, from);
}

/* A job that is still going when this one starts is its ancestor, which it does not wait for. */
static void link_predecessors(const timeline *self, task *to) {
  int64_t deadline = is_wait(to->kind) ? to->end : to->begin;
  for (const record *slice = to->slices; slice < to->slices + to->slice_count; slice++) {
    for (size_t i = 0; i < slice->after_count; i++) {
      task *from = completion_of(self, slice->after[i]);
      if (from && from->end <= deadline) link_tasks(from, to);
    }
  }
}

/* A child follows the run of its parent that made it. The parent's next run, or else its join, follows the
 * child. */
static void link_family(const timeline *self, task *first, task *last) {
  task *join = completion_of(self, first->parent), *maker = task_at(self, first->parent, first->begin);
  if (!maker) return;
  if (maker == join) maker--;
  link_tasks(maker, first);
  task *next = &self->tasks[count_up_to(self, first->parent, last->end - 1)];
  if (next <= maker) next = maker + 1;
  link_tasks(last, next < join ? next : join);
}

void build_graph(timeline *self) {
  if (self->record_count == 0) return;
  measure_nesting(self);
  qsort(self->records, self->record_count, sizeof *self->records, by_job);
  make_tasks(self);
  for (size_t i = 0; i < self->task_count; i++) extend_joins(self, &self->tasks[i]);
  for (size_t i = 0; i < self->task_count; i++) {
    task *item = &self->tasks[i];
    if (i > 0 && item[-1].job == item->job)
      link_tasks(item - 1, item);
    else
      link_family(self, item, completion_of(self, item->job));
    link_predecessors(self, item);
    append(&self->by_scope, item);
  }
  if (self->task_count > 0) qsort((void *)self->by_scope.items, self->task_count, sizeof(task *), by_scope);
}

static size_t count_below_scope(const timeline *self, int64_t scope) {
  size_t low = 0, high = self->by_scope.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (self->by_scope.items[middle]->scope < scope)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

task_list tasks_of(const timeline *self, int64_t scope) {
  size_t first = count_below_scope(self, scope), count = count_below_scope(self, scope + 1) - first;
  return (task_list){.items = count ? self->by_scope.items + first : NULL, .count = count};
}

void free_timeline(timeline *self) {
  for (size_t i = 0; i < self->record_count; i++) {
    free(self->records[i].name);
    free(self->records[i].node);
    free(self->records[i].status);
    free(self->records[i].failure);
    free(self->records[i].after);
  }
  for (size_t i = 0; i < self->task_count; i++) {
    free((void *)self->tasks[i].needs.items);
    free((void *)self->tasks[i].feeds.items);
  }
  free(self->records);
  free(self->tasks);
  free((void *)self->by_scope.items);
}
