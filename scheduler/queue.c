#include "scheduler/queue.h"
#include "scheduler/fence.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct sn_queue {
  _Atomic int handles;    /* the host's references */
  _Atomic int references; /* one for all of those, and one for each fence that is being watched */
  int fd;
  uv_mutex_t lock;
  sn__list done;
  bool abandoned;
};

typedef struct entry {
  sn__watcher watcher;
  sn_queue *queue;
  sn__completion completion;
  sn__link link;
} entry;

sn_queue *sn_queue_create(const sn_queue_options *options, sn_error *error) {
  sn_queue_options settings;
  if (!sn__read_options(&settings, sizeof settings, options, error)) return NULL;
  sn_queue *queue = calloc(1, sizeof *queue);
  if (!queue) {
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  queue->handles = 1;
  queue->references = 1;
  queue->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  int status = queue->fd < 0 ? uv_translate_sys_error(errno) : uv_mutex_init(&queue->lock);
  if (status == 0) return queue;
  sn__error(error, SN_ERROR_IO, "cannot create a completion queue: %s", uv_strerror(status));
  if (queue->fd >= 0) close(queue->fd);
  free(queue);
  return NULL;
}

static void unreference(sn_queue *queue) {
  if (!sn__release(&queue->references)) return;
  close(queue->fd);
  uv_mutex_destroy(&queue->lock);
  free(queue);
}

/* An entry comes from its fence's runtime, if that has one, so it must go before the fence does. */
static sn__completion free_entry(entry *self) {
  sn__completion completion = self->completion;
  if (completion.fence->pool)
    sn__free(self);
  else
    free(self);
  return completion;
}

sn_queue *sn_queue_retain(sn_queue *queue) {
  if (queue) sn__retain(&queue->handles);
  return queue;
}

void sn_queue_release(sn_queue *queue) {
  if (!queue || !sn__release(&queue->handles)) return;
  sn__lock(&queue->lock);
  queue->abandoned = true;
  sn__unlock(&queue->lock);
  for (sn_fence *fence = sn_queue_take(queue, NULL); fence; fence = sn_queue_take(queue, NULL))
    sn_fence_release(fence);
  unreference(queue);
}

int sn_queue_fd(const sn_queue *queue) {
  return queue ? queue->fd : -1;
}

static void enqueue(sn__job *job) {
  entry *self = SN__CONTAINER(job, entry, watcher.job);
  sn_queue *queue = self->queue;
  sn__lock(&queue->lock);
  bool abandoned = queue->abandoned;
  if (!abandoned) {
    if (!queue->done.first) eventfd_write(queue->fd, 1);
    sn__list_append(&queue->done, &self->link);
  }
  sn__unlock(&queue->lock);
  if (abandoned) sn_fence_release(free_entry(self).fence);
  unreference(queue);
}

sn_status sn__queue_watch(sn_queue *queue, sn__completion completion) {
  static const sn__job_type type = {.retire = enqueue};
  sn_fence *fence = completion.fence;
  if (!queue || !fence) return SN_ERROR_ARGUMENT;
  entry *self = fence->pool ? sn__alloc(&fence->pool->heap, sizeof *self) : malloc(sizeof *self);
  if (!self) return SN_ERROR_OUT_OF_MEMORY;
  self->queue = queue;
  self->completion = completion;
  sn__retain(&queue->references);
  if (fence->pool)
    sn__fence_watch(fence, &self->watcher, &type);
  else
    enqueue(&self->watcher.job);
  return SN_OK;
}

sn__completion sn__queue_take(sn_queue *queue) {
  eventfd_t count;
  sn__lock(&queue->lock);
  sn__link *link = sn__list_take(&queue->done);
  if (link && !queue->done.first) eventfd_read(queue->fd, &count);
  sn__unlock(&queue->lock);
  return link ? free_entry(SN__CONTAINER(link, entry, link)) : (sn__completion){0};
}

sn_status sn_queue_watch(sn_queue *queue, sn_fence *fence, void *user) {
  return sn__queue_watch(queue, (sn__completion){.fence = fence, .user = user});
}

sn_fence *sn_queue_take(sn_queue *queue, void **user) {
  sn__completion completion = queue ? sn__queue_take(queue) : (sn__completion){0};
  if (user) *user = completion.user;
  return completion.fence;
}
