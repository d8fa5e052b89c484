/* Loads models: here and now, or as jobs. Either way the structure is read first, and then the large weights
 * straight into their places, so the file is never in memory as a whole. */
#include "model/model.h"
#include "model/onnx/payloads.h"

#include <limits.h>
#include <stdio.h>

/* A path, or else bytes. */
typedef struct origin {
  const char *path, *folder;
  const void *data;
  size_t size;
} origin;

static sn_model *model_for(sn_runtime *runtime, origin *from, const sn_model_options *options,
                           sn_error *error) {
  sn_model_options settings;
  if (!runtime || (!from->path && !from->data)) {
    sn__error(error, SN_ERROR_ARGUMENT, "the runtime, or the model's path or data, is NULL");
    return NULL;
  }
  if (!sn__read_options(&settings, sizeof settings, options, error)) return NULL;
  from->folder = settings.folder;
  return sn__model_new(runtime, options, error);
}

/* Takes over the cause, which may be NULL. */
static sn__failure *naming_file(const sn_model *model, const char *path, sn__failure *cause) {
  enum { LONGEST_SHOWN = 160 };
  if (!cause || !path) return cause;
  const size_t length = strlen(path);
  sn__failure *failure =
      sn__failure_new(sn__runtime_heap(model->runtime), cause->code, "cannot load %s: %s",
                      path + (length > LONGEST_SHOWN ? length - LONGEST_SHOWN : 0), cause->message);
  sn__failure_release(cause);
  return failure;
}

static sn__failure *read_structure(sn_model *model, const origin *from, sn__payloads *payloads) {
  char folder[PATH_MAX];
  sn__onnx_source source = {
      .folder = from->folder, .path = from->path, .data = from->data, .size = from->size};
  if (from->path && !from->folder) {
    const char *slash = strrchr(from->path, '/');
    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - from->path) + 1 : 1,
             slash ? from->path : ".");
    source.folder = folder;
  }
  sn__is_charging = true;
  sn__failure *failure = sn__onnx_read(&model->document, &source, &model->weights, payloads);
  sn__is_charging = false;
  if (!failure && !model->allow_unsupported) failure = sn__model_lacks(model);
  return naming_file(model, from->path, failure);
}

static sn_model *load_now(sn_runtime *runtime, origin from, const sn_model_options *options,
                          sn_error *error) {
  if (sn__this_thread.inside_job) {
    sn__error(error, SN_ERROR_WOULD_BLOCK,
              "a job or callback cannot wait for a model to load; use sn_model_load_async");
    return NULL;
  }
  sn_model *model = model_for(runtime, &from, options, error);
  if (!model) return NULL;
  sn__payloads payloads = {0};
  sn__failure *failure = read_structure(model, &from, &payloads);
  if (!failure)
    failure = naming_file(model, from.path, sn__payloads_read(&payloads, 0, payloads.piece_count));
  if (!failure) sn__payloads_finish(&payloads);
  sn__payloads_free(&payloads);
  if (!failure) {
    sn__model_publish(model);
    return model;
  }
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

/* As jobs */

typedef struct loading {
  sn_model *model;
  const char *path;
  sn__payloads payloads;
  bool has_structure, is_done;
} loading;

static loading *loading_of(const sn__op *read) {
  return *(loading *const *)read->params;
}

static bool plan_read(sn__op *op) {
  sn__op_stage(op, loading_of(op)->payloads.piece_count, SN__CYCLES_PER_PIECE);
  return sn__op_output(op, 0, SN_BOOL, SN_SCALAR);
}

static void run_read(const sn__tile *tile) {
  loading *self = loading_of(tile->op);
  *tile->failure =
      naming_file(self->model, self->path, sn__payloads_read(&self->payloads, tile->begin, tile->end));
}

/* The inputs hold the path, the folder and the bytes, whichever there are. */
enum { PATH, FOLDER, BYTES, ALL_INPUTS = SN__BIT(PATH) | SN__BIT(FOLDER) | SN__BIT(BYTES) };

static bool expand_load(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  static const sn__op_class read_class = {.name = "read", .plan = plan_read, .run = run_read};
  loading *self = op->state;
  if (self->has_structure) {
    sn__payloads_finish(&self->payloads);
    sn__payloads_free(&self->payloads);
    outputs[0] = sn_scalar(scope, SN_BOOL, 1);
    self->is_done = outputs[0] != NULL;
    if (self->is_done) sn__model_publish(self->model);
    return self->is_done;
  }
  const origin from = {.path = op->in[PATH].value,
                       .folder = op->in[FOLDER].value,
                       .data = op->in[BYTES].value,
                       .size = inputs[BYTES] ? (size_t)inputs[BYTES]->count : 0};
  *self = (loading){.model = *(sn_model *const *)op->params, .path = from.path, .has_structure = true};
  sn__failure *failure = read_structure(self->model, &from, &self->payloads);
  if (failure) sn__scope_fail(scope, failure);
  op->wants_turn = true;
  return sn__submit(scope, &read_class, (const void *)&self, sizeof(loading *), NULL, 0) != NULL;
}

/* A model that has failed to load keeps no memory, though the host may hold it for long. */
static void dispose_load(sn__op *op) {
  loading *self = op->state;
  sn__payloads_free(&self->payloads);
  if (!self->model || self->is_done) return;
  sn__onnx_free(&self->model->document);
  sn__weights_destroy(&self->model->weights);
}

static sn_tensor *upload_text(sn_scope *scope, const char *text) {
  return text ? sn_constant(scope, SN_U8, SN_SHAPE((int64_t)strlen(text) + 1), text) : NULL;
}

static sn_model *load_later(sn_scope *scope, origin from, const sn_model_options *options) {
  static const sn__op_class load_class = {.name = "load",
                                          .flags =
                                              SN__OP_DEFERS | SN__OP_EXPANDS_SLOWLY | SN__OP_IS_UNREPEATABLE,
                                          .optional_inputs = ALL_INPUTS,
                                          .value_inputs = ALL_INPUTS,
                                          .state_size = sizeof(loading),
                                          .expand = expand_load,
                                          .dispose = dispose_load,
                                          .retain = sn__retain_model_in,
                                          .release = sn__release_model_in};
  sn_error error;
  scope = sn__scope_usable(scope);
  if (!scope) return NULL;
  sn_model *model = model_for(scope->runtime, &from, options, &error);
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
