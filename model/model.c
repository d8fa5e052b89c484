/* A model's life, and what it says of itself. */
#include "model/model.h"
#include "model/call.h"

#include <stdio.h>

enum { DEFAULT_MAX_BINDINGS = 16 };

/* The weights wait for another time if a turn is under way, which may be this very thread's. */
static void evict(sn__evictor *evictor) {
  sn_model *model = SN__CONTAINER(evictor, sn_model, evictor);
  if (!sn_model_get_info(model)) return;
  for (sn__part *part = model->parts; part; part = part->next) sn__part_evict(part);
  if (uv_mutex_trylock(&model->building_lock) != 0) return;
  sn__weights_sweep(&model->weights);
  sn__unlock(&model->building_lock);
}

sn_model *sn__model_new(sn_runtime *runtime, const sn_model_options *options, sn_error *error) {
  sn_model_options settings;
  uint32_t skipped;
  if (!sn__read_options(&settings, sizeof settings, options, error) ||
      !sn__passes_named(settings.skip_passes, &skipped, error))
    return NULL;
  sn_model *model = sn__calloc(sn__runtime_heap(runtime), 1, sizeof *model);
  if (!model || uv_mutex_init(&model->cache_lock) != 0 || uv_mutex_init(&model->building_lock) != 0) {
    sn__free(model);
    sn__failure_report(&sn__out_of_memory, error);
    return NULL;
  }
  sn__pool_retain(&runtime->pool);
  model->references = 1;
  model->runtime = runtime;
  model->skipped_passes = skipped;
  model->max_bindings = settings.max_plans ? settings.max_plans : DEFAULT_MAX_BINDINGS;
  model->has_default_cache = settings.max_plans == 0;
  model->allow_unsupported = settings.allow_unsupported;
  model->document.runtime = runtime;
  model->weights.runtime = runtime;
  model->evictor.evict = evict;
  sn__runtime_add_evictor(runtime, &model->evictor);
  return model;
}

void sn__model_publish(sn_model *model) {
  atomic_store_explicit(&model->loaded, true, memory_order_release);
}

sn_model *sn_model_retain(sn_model *model) {
  if (model) sn__retain(&model->references);
  return model;
}

void sn_model_release(sn_model *model) {
  if (!model || !sn__release(&model->references)) return;
  sn_runtime *runtime = model->runtime;
  sn__runtime_remove_evictor(runtime, &model->evictor);
  for (sn__part *part = model->parts, *next; part; part = next) {
    next = part->next;
    sn__part_free(part);
  }
  for (int i = 0; i < model->cleanup_count; i++) model->cleanups[i].call(model->cleanups[i].user);
  sn__onnx_free(&model->document);
  sn__weights_destroy(&model->weights);
  sn_tensor_release(model->ready);
  uv_mutex_destroy(&model->cache_lock);
  uv_mutex_destroy(&model->building_lock);
  sn__free(model);
  sn__pool_release(&runtime->pool);
}

void sn__retain_model_in(const void *params) {
  sn_model_retain(*(sn_model *const *)params);
}

void sn__release_model_in(const void *params) {
  sn_model_release(*(sn_model *const *)params);
}

sn__failure *sn__model_lacks(sn_model *model) {
  const sn_model_info *info = &model->document.info;
  enum { TAIL_BYTES = 40 }; /* for the count of those that do not fit */
  char list[800];           /* leaves room in an sn_error for the file's name */
  size_t length = 0, listed = 0;
  if (info->unsupported_count == 0) return NULL;
  for (; listed < info->unsupported_count &&
         length + strlen(info->unsupported[listed]) + TAIL_BYTES < sizeof list;
       listed++)
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", listed ? ", " : "",
                               info->unsupported[listed]);
  if (listed < info->unsupported_count)
    snprintf(list + length, sizeof list - length, ", and %zu more", info->unsupported_count - listed);
  return sn__failure_new(sn__runtime_heap(model->runtime), SN_ERROR_UNSUPPORTED, "Sennet lacks %s", list);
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
  for (size_t i = 0; name && port_at(model, i); i++)
    if (strcmp(port_at(model, i)->name, name) == 0) return (int)i;
  return -1;
}

int sn_model_find_input(const sn_model *model, const char *name) {
  return find_port(model, sn_model_input, name);
}

int sn_model_find_output(const sn_model *model, const char *name) {
  return find_port(model, sn_model_output, name);
}
