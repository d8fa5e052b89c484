/* Loads models, and describes them. */
#include "model/model.h"
#include "model/onnx/file.h"
#include "model/passes/passes.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_MAX_PLANS = 16 };

/* A path, or else bytes. */
typedef struct origin {
  const char *path, *folder;
  const void *data;
  size_t size;
} origin;

static sn_model *model_new(sn_runtime *runtime, origin *from, const sn_model_options *options,
                           sn_error *error) {
  sn_model_options settings;
  uint32_t skipped;
  if (!runtime || (!from->path && !from->data)) {
    sn__error(error, SN_ERROR_ARGUMENT, "the runtime, or the model's path or data, is NULL");
    return NULL;
  }
  if (!sn__read_options(&settings, sizeof settings, options, error) ||
      !sn__passes_named(settings.skip_passes, &skipped, error))
    return NULL;
  sn_model *model = sn__calloc(sn__runtime_heap(runtime), 1, sizeof *model);
  if (!model || uv_mutex_init(&model->lock) != 0) {
    sn__free(model);
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  sn__pool_retain(&runtime->pool);
  model->references = 1;
  model->runtime = runtime;
  model->skipped_passes = skipped;
  model->max_plans = settings.max_plans ? settings.max_plans : DEFAULT_MAX_PLANS;
  model->allow_unsupported = settings.allow_unsupported;
  from->folder = settings.folder;
  return model;
}

sn_model *sn_model_retain(sn_model *model) {
  if (model) sn__retain(&model->references);
  return model;
}

void sn_model_release(sn_model *model) {
  if (!model || !sn__release(&model->references)) return;
  sn__pool *pool = &model->runtime->pool;
  for (int i = 0; model->caches && i < model->document.graph_count; i++) {
    for (size_t k = 0; k < model->caches[i].count; k++) sn__plan_release(model->caches[i].plans[k]);
    sn__free(model->caches[i].plans);
  }
  sn__free(model->caches);
  sn__onnx_free(&model->document);
  sn_tensor_release(model->ready);
  uv_mutex_destroy(&model->lock);
  sn__free(model);
  sn__pool_release(pool);
}

void sn__retain_model_in(const void *params) {
  sn_model_retain(*(sn_model *const *)params);
}

void sn__release_model_in(const void *params) {
  sn_model_release(*(sn_model *const *)params);
}

sn__failure *sn__model_lacks(sn_model *model) {
  const sn_model_info *info = &model->document.info;
  char list[800];
  size_t length = 0, listed = 0;
  if (info->unsupported_count == 0) return NULL;
  for (; listed < info->unsupported_count && length + strlen(info->unsupported[listed]) + 40 < sizeof list;
       listed++)
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", listed ? ", " : "",
                               info->unsupported[listed]);
  if (listed < info->unsupported_count)
    snprintf(list + length, sizeof list - length, ", and %zu more", info->unsupported_count - listed);
  return sn__failure_new(sn__runtime_heap(model->runtime), SN_ERROR_UNSUPPORTED, "Sennet lacks %s", list);
}

static sn__failure *read_memory(sn_model *model, const origin *from) {
  sn__onnx_document *document = &model->document;
  sn__failure *failure = sn__onnx_read(document, model->runtime, from->data, from->size,
                                       (sn__onnx_source){from->folder, from->path});
  if (!failure && !model->allow_unsupported) failure = sn__model_lacks(model);
  if (!failure && !(model->caches = sn__calloc(sn__runtime_heap(model->runtime),
                                               (size_t)document->graph_count, sizeof *model->caches)))
    failure = &sn__out_of_memory;
  if (failure)
    sn__onnx_free(document);
  else
    atomic_store_explicit(&model->loaded, true, memory_order_release);
  return failure;
}

/* The file is read, not mapped, since a mapping turns a file that shrinks into a signal. */
static sn__failure *read_file(sn_model *model, origin from) {
  sn__heap *heap = sn__runtime_heap(model->runtime);
  char folder[PATH_MAX];
  const char *slash = strrchr(from.path, '/');
  snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - from.path) + 1 : 1, slash ? from.path : ".");
  if (!from.folder) from.folder = folder;
  int fd;
  uint64_t size;
  const char *fault = sn__file_open(from.path, &fd, &size);
  if (fault) return sn__failure_new(heap, SN_ERROR_IO, "%s", fault);
  from.size = (size_t)size;
  void *data = sn__alloc(heap, size <= SN__MAX_FILE_BYTES ? from.size : 0);
  if (data && size <= SN__MAX_FILE_BYTES) fault = sn__file_read(fd, 0, data, from.size);
  close(fd);
  from.data = data;
  sn__failure *failure = !data   ? &sn__out_of_memory
                         : fault ? sn__failure_new(heap, SN_ERROR_IO, "%s", fault)
                                 : read_memory(model, &from);
  sn__free(data);
  return failure;
}

static sn__failure *read_model(sn_model *model, const origin *from) {
  sn__failure *cause = from->path ? read_file(model, *from) : read_memory(model, from);
  if (!cause || !from->path) return cause;
  size_t length = strlen(from->path);
  sn__failure *failure = sn__failure_new(sn__runtime_heap(model->runtime), cause->code, "cannot load %s: %s",
                                         from->path + (length > 160 ? length - 160 : 0), cause->message);
  sn__failure_release(cause);
  return failure;
}

static sn_model *load_now(sn_runtime *runtime, origin from, const sn_model_options *options,
                          sn_error *error) {
  if (sn__this_thread.inside_job) {
    sn__error(error, SN_ERROR_WOULD_BLOCK,
              "a job or callback cannot wait for a model to load; use sn_model_load_async");
    return NULL;
  }
  sn_model *model = model_new(runtime, &from, options, error);
  sn__failure *failure = model ? read_model(model, &from) : NULL;
  if (!failure) return model;
  sn__failure_report(failure, error);
  sn__failure_release(failure);
  sn_model_release(model);
  return NULL;
}

sn_model *sn_model_load(sn_runtime *runtime, const char *path, const sn_model_options *options,
                        sn_error *error) {
  return load_now(runtime, (origin){.path = path}, options, error);
}

sn_model *sn_model_load_memory(sn_runtime *runtime, const void *data, size_t size,
                               const sn_model_options *options, sn_error *error) {
  return load_now(runtime, (origin){.data = data, .size = size}, options, error);
}

/* The inputs hold the path, the folder and the bytes, whichever there are. */
static bool expand_load(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  origin from = {op->in[0].value, op->in[1].value, op->in[2].value, inputs[2] ? (size_t)inputs[2]->count : 0};
  sn__failure *failure = read_model(*(sn_model *const *)op->params, &from);
  outputs[0] = failure ? sn__scope_fail(scope, failure) : sn_scalar(scope, SN_BOOL, 1);
  return outputs[0] != NULL;
}

static sn_tensor *upload_text(sn_scope *scope, const char *text) {
  return text ? sn_constant(scope, SN_U8, SN_SHAPE((int64_t)strlen(text) + 1), text) : NULL;
}

static sn_model *load_later(sn_scope *scope, origin from, const sn_model_options *options) {
  static const sn__op_class load_class = {.name = "load",
                                          .flags = SN__OP_DEFERS,
                                          .optional_inputs = 7,
                                          .value_inputs = 7,
                                          .expand = expand_load,
                                          .retain = sn__retain_model_in,
                                          .release = sn__release_model_in};
  sn_error error;
  if (!(scope = sn__scope_usable(scope))) return NULL;
  sn_model *model = model_new(scope->runtime, &from, options, &error);
  if (!model) {
    sn__scope_reject(scope, error.code, "%s", error.message);
    return NULL;
  }
  sn_tensor *bytes = from.path ? NULL : sn_constant(scope, SN_U8, SN_SHAPE((int64_t)from.size), from.data);
  sn_tensor *path = upload_text(scope, from.path), *folder = upload_text(scope, from.folder);
  model->ready =
      sn_tensor_retain(sn__submit(scope, &load_class, &model, sizeof model, SN__INPUTS(path, folder, bytes)));
  if (model->ready) return model;
  sn_model_release(model);
  return NULL;
}

sn_model *sn_model_load_async(sn_scope *scope, const char *path, const sn_model_options *options) {
  return load_later(scope, (origin){.path = path}, options);
}

sn_model *sn_model_load_memory_async(sn_scope *scope, const void *data, size_t size,
                                     const sn_model_options *options) {
  return load_later(scope, (origin){.data = data, .size = size}, options);
}

const sn_model_info *sn_model_get_info(const sn_model *model) {
  return model && atomic_load_explicit(&model->loaded, memory_order_acquire) ? &model->document.info : NULL;
}

size_t sn_model_input_count(const sn_model *model) {
  return sn_model_get_info(model) ? (size_t)model->document.main->input_count : 0;
}

size_t sn_model_output_count(const sn_model *model) {
  return sn_model_get_info(model) ? (size_t)model->document.main->output_count : 0;
}

const sn_port *sn_model_input(const sn_model *model, size_t index) {
  return index < sn_model_input_count(model) ? &model->document.main->input_ports[index] : NULL;
}

const sn_port *sn_model_output(const sn_model *model, size_t index) {
  return index < sn_model_output_count(model) ? &model->document.main->output_ports[index] : NULL;
}

static int find_port(const sn_model *model, const sn_port *(*port_at)(const sn_model *, size_t),
                     const char *name) {
  const sn_port *port;
  for (size_t i = 0; name && (port = port_at(model, i)); i++)
    if (strcmp(port->name, name) == 0) return (int)i;
  return -1;
}

int sn_model_find_input(const sn_model *model, const char *name) {
  return find_port(model, sn_model_input, name);
}

int sn_model_find_output(const sn_model *model, const char *name) {
  return find_port(model, sn_model_output, name);
}
