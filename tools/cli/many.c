/* Runs a model on each of many files, as a pipeline: jobs read and decode the next files while earlier ones
 * are in the model. Results come out in the files' order.
 *
 * A file that cannot be read or run is named, and the rest go on. A failure to write stops them all. */
#include "outputs.h"

#include <libgen.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each file in flight may hold a decoded photo of 50 MB, and more than this gain little. */
enum { MOST_IN_FLIGHT = 16 };

/* One file on its way. */
typedef struct slot {
  const arguments *args;
  const char *path;
  contents file;
  tensor_list outputs;
  sn_fence *stage; /* of its decoding and then of its inference; NULL once it has failed */
  sn_error cause;
} slot;

typedef struct pipeline {
  const runner *runner;
  char **keys; /* for each file, what its outputs are called */
  slot *slots; /* a ring, half for decoding and half for inference */
  size_t slot_count;
  size_t total, decoding, submitted, reported, failed; /* counts of files */
  sink files;
  progress counter;
} pipeline;

static _Atomic int stop_signal;

static void note_signal(int number) {
  stop_signal = number;
}

/* The first Ctrl-C stops the pipeline and keeps the results so far. A second one ends the process. */
static void catch_signal(int number) {
  struct sigaction before, action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
  if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN) sigaction(number, &action, NULL);
}

/* The file's real folder and its own name, or NULL. */
static char *full_path(const char *path) {
  char *copy = format_text("%s", path), *folder = realpath(dirname(copy), NULL), *full = NULL;
  const char *slash = strrchr(path, '/');
  if (folder) full = format_text("%s/%s", strcmp(folder, "/") == 0 ? "" : folder, slash ? slash + 1 : path);
  free(folder);
  free(copy);
  return full;
}

/* A key is the path below the deepest folder that holds all the files, so no two files share one. */
static char **make_keys(const source *many) {
  char **keys = allocate(many->path_count, sizeof *keys);
  const char *first = NULL;
  size_t shared = SIZE_MAX;
  for (size_t i = 0; i < many->path_count; i++) {
    keys[i] = full_path(many->paths[i]);
    if (!keys[i]) continue;
    if (!first) first = keys[i];
    size_t folder_end = 0;
    for (size_t at = 0; at < shared && first[at] && keys[i][at] == first[at]; at++)
      if (first[at] == '/') folder_end = at + 1;
    shared = folder_end;
  }
  for (size_t i = 0; i < many->path_count; i++) {
    char *full = keys[i];
    keys[i] = format_text("%s", full ? full + shared : "");
    free(full);
  }
  return keys;
}

static void decode_file(sn_job *job, size_t tile, void *user) {
  (void)tile;
  slot *self = user;
  sn_error cause;
  if (!load_contents(self->path, self->args, &self->file, &cause)) sn_job_fail(job, cause.message);
}

static void start_decoding(pipeline *self, size_t index) {
  const runner *owner = self->runner;
  slot *item = &self->slots[index % self->slot_count];
  *item = (slot){.args = owner->args,
                 .path = owner->feed.many->paths[index],
                 .outputs = make_tensor_list(owner->names.count)};
  sn_scope *scope = sn_scope_begin(owner->runtime, SN_OPTIONS(sn_scope_options, .label = "decode"));
  sn_job_submit(scope, decode_file, item, NULL, 0, SN_OPTIONS(sn_job_options, .name = "decode"));
  item->stage = sn_scope_end(scope);
}

static bool await_stage(slot *item) {
  sn_fence *stage = item->stage;
  item->stage = NULL;
  return await(stage, &item->cause);
}

static void start_inference(pipeline *self, size_t index) {
  slot *item = &self->slots[index % self->slot_count];
  if (await_stage(item)) {
    item->stage = start_run(self->runner, &item->file, item->outputs, &item->cause);
    if (!item->stage) blame(&item->cause, item->path);
  }
  free_contents(&item->file);
}

static void clear_slot(slot *item) {
  if (item->stage) {
    sn_fence_cancel(item->stage);
    await_stage(item);
  }
  free_contents(&item->file);
  free_tensor_list(item->outputs);
}

static bool deliver(pipeline *self, size_t index, sn_error *error) {
  slot *item = &self->slots[index % self->slot_count];
  bool ran = item->stage && (await_stage(item) || blame(&item->cause, item->path)), delivered = true;
  if (!ran || isatty(STDOUT_FILENO)) hide_progress(&self->counter);
  if (ran) {
    delivered = add_outputs(&self->files, self->keys[index], item->outputs, error) &&
                report_outputs(self->runner, item->path, item->outputs, error) &&
                (self->files.archive || commit_outputs(&self->files, error));
  } else {
    report_bad_file(self->runner, item->path, &item->cause);
    self->failed++;
  }
  clear_slot(item);
  return delivered;
}

static bool pump(pipeline *self, sn_error *error) {
  bool flowing = true;
  while (flowing && self->reported < self->total && !stop_signal) {
    show_progress(&self->counter, self->reported, self->total);
    while (self->decoding < self->total && self->decoding < self->reported + self->slot_count)
      start_decoding(self, self->decoding++);
    while (self->submitted < self->total && self->submitted < self->reported + self->slot_count / 2)
      start_inference(self, self->submitted++);
    flowing = deliver(self, self->reported++, error);
  }
  hide_progress(&self->counter);
  for (size_t i = self->reported; i < self->decoding; i++) clear_slot(&self->slots[i % self->slot_count]);
  return flowing;
}

/* One more than the threads keeps them busy while this thread reports. */
static size_t count_in_flight(const runner *owner) {
  size_t total = owner->feed.many->path_count, asked = (size_t)owner->args->in_flight;
  if (asked) return asked < total ? asked : total;
  sn_runtime_stats stats = {.size = sizeof stats};
  sn_runtime_get_stats(owner->runtime, &stats);
  return stats.threads < MOST_IN_FLIGHT ? (size_t)stats.threads + 1 : MOST_IN_FLIGHT;
}

bool run_many(const runner *owner, sn_error *error) {
  pipeline self = {.runner = owner,
                   .keys = make_keys(owner->feed.many),
                   .slot_count = 2 * count_in_flight(owner),
                   .total = owner->feed.many->path_count,
                   .counter = start_progress(true)};
  self.slots = allocate(self.slot_count, sizeof *self.slots);
  catch_signal(SIGINT);
  catch_signal(SIGTERM);
  /* An archive with no results does not replace an older one. */
  bool done = open_sink(owner, &self.files, error) && pump(&self, error) &&
              (self.failed == self.reported || commit_outputs(&self.files, error)) &&
              save_trace(owner->runtime, owner->args, error);
  close_sink(&self.files);
  for (size_t i = 0; i < self.total; i++) free(self.keys[i]);
  free((void *)self.keys);
  free(self.slots);
  if (done && stop_signal) {
    fprintf(stderr, "sennet: stopped after %zu of %zu files\n", self.reported, self.total);
    raise(stop_signal);
  }
  return done && (self.failed == 0 || fail(error, "%zu of %zu files failed", self.failed, self.total));
}
