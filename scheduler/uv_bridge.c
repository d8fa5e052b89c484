/* The libuv bridge: a completion queue that the loop polls. Workers never touch the loop, so nothing can
 * reach it after it has closed. All of this runs on the loop's thread. */
#include "scheduler/failure.h"
#include "scheduler/queue.h"

#include <sennet/uv.h>
#include <stdlib.h>

struct sn_uv_bridge {
  uv_poll_t poll;
  sn_queue *queue;
  size_t outstanding;
  bool closing;
};

static void free_bridge(uv_handle_t *handle) {
  sn_uv_bridge *bridge = handle->data;
  sn_queue_release(bridge->queue);
  free(bridge);
}

static void rest_if_idle(sn_uv_bridge *bridge) {
  uv_handle_t *handle = (uv_handle_t *)&bridge->poll;
  if (bridge->outstanding > 0) return;
  uv_unref(handle);
  if (bridge->closing && !uv_is_closing(handle)) uv_close(handle, free_bridge);
}

static void deliver(uv_poll_t *poll, int status, int events) {
  (void)status;
  (void)events;
  sn_uv_bridge *bridge = poll->data;
  /* Completions that these callbacks ask for wait for the next turn, so that the loop is not starved. */
  for (size_t left = bridge->outstanding; left > 0; left--) {
    sn__completion completion = sn__queue_take(bridge->queue);
    if (!completion.fence) break;
    completion.callback(completion.fence, completion.user);
    sn_fence_release(completion.fence);
    bridge->outstanding--;
  }
  rest_if_idle(bridge);
}

sn_uv_bridge *sn_uv_open(uv_loop_t *loop, const sn_uv_options *options, sn_error *error) {
  sn_uv_options settings;
  if (!sn__read_options(&settings, sizeof settings, options, error)) return NULL;
  if (!loop) {
    sn__error(error, SN_ERROR_ARGUMENT, "the loop is NULL");
    return NULL;
  }
  sn_queue *queue = sn_queue_create(NULL, error);
  if (!queue) return NULL;
  sn_uv_bridge *bridge = calloc(1, sizeof *bridge);
  int status = bridge ? uv_poll_init(loop, &bridge->poll, sn_queue_fd(queue)) : UV_ENOMEM;
  if (!bridge || status != 0) {
    sn__error(error, bridge ? SN_ERROR_IO : SN_ERROR_OUT_OF_MEMORY, "cannot poll on the loop: %s",
              uv_strerror(status));
    sn_queue_release(queue);
    free(bridge);
    return NULL;
  }
  bridge->queue = queue;
  bridge->poll.data = bridge;
  uv_poll_start(&bridge->poll, UV_READABLE, deliver);
  rest_if_idle(bridge);
  return bridge;
}

sn_status sn_uv_on_done(sn_uv_bridge *bridge, sn_fence *fence, sn_done_fn callback, void *user) {
  if (!bridge || !callback || uv_is_closing((uv_handle_t *)&bridge->poll)) return SN_ERROR_ARGUMENT;
  sn_status status =
      sn__queue_watch(bridge->queue, (sn__completion){.fence = fence, .callback = callback, .user = user});
  if (status == SN_OK && bridge->outstanding++ == 0) uv_ref((uv_handle_t *)&bridge->poll);
  return status;
}

void sn_uv_close(sn_uv_bridge *bridge) {
  if (!bridge) return;
  bridge->closing = true;
  rest_if_idle(bridge);
}
