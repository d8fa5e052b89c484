#include "model/part.h"
#include "model/binding.h"
#include "model/model.h"

/* A list of sizes is this short. A longer input that only leads to one is left to jobs. */
enum { MOST_ELEMENTS_READ = 64 };

static bool same_list(const void *a, const void *b, int count, size_t item_size) {
  return count == 0 || memcmp(a, b, (size_t)count * item_size) == 0;
}

static bool same_key(const sn__part_key *a, const sn__part_key *b) {
  return a->graph == b->graph && a->first_effect == b->first_effect && a->input_count == b->input_count &&
         a->constant_count == b->constant_count && a->output_count == b->output_count &&
         same_list(a->outputs, b->outputs, a->output_count, sizeof(int)) &&
         same_list(a->inputs, b->inputs, a->input_count, sizeof(int)) &&
         same_list(a->constant_values, b->constant_values, a->constant_count, sizeof(int)) &&
         same_list((const void *)a->constants, (const void *)b->constants, a->constant_count,
                   sizeof(sn_tensor *));
}

static const int *copy_list(int **room, const int *list, int count) {
  int *copy = *room;
  for (int i = 0; i < count; i++) copy[i] = list[i];
  *room += count;
  return copy;
}

static sn__part *part_new(sn_model *model, const sn__part_key *key) {
  const size_t numbers = (size_t)key->input_count + (size_t)key->constant_count + (size_t)key->output_count;
  const size_t bytes = (size_t)key->constant_count * sizeof(sn_tensor *) + numbers * sizeof(int);
  sn__part *part = sn__calloc(sn__runtime_heap(model->runtime), 1, sizeof *part + bytes);
  if (!part) return NULL;
  sn_tensor **constants = (sn_tensor **)(void *)(part + 1);
  for (int i = 0; i < key->constant_count; i++) constants[i] = sn_tensor_retain(key->constants[i]);
  int *room = (int *)(void *)(constants + key->constant_count);
  part->model = model;
  part->key = *key;
  part->key.constants = constants;
  part->key.inputs = copy_list(&room, key->inputs, key->input_count);
  part->key.constant_values = copy_list(&room, key->constant_values, key->constant_count);
  part->key.outputs = copy_list(&room, key->outputs, key->output_count);
  return part;
}

/* The list only grows, at its end, so the main graph's parts are found first. */
sn__part *sn__part_for(sn_model *model, const sn__part_key *key) {
  sn__part *made = NULL;
  for (_Atomic(sn__part *) *place = &model->parts;;) {
    sn__part *part = atomic_load_explicit(place, memory_order_acquire);
    if (!part) {
      if (!made) made = part_new(model, key);
      if (!made || atomic_compare_exchange_strong(place, &part, made)) return made;
    }
    if (same_key(&part->key, key)) {
      if (made) sn__part_free(made);
      return part;
    }
    place = &part->next;
  }
}

void sn__part_free(sn__part *part) {
  SN__LIST_EACH(link, &part->bindings) sn__binding_release(SN__CONTAINER(link, sn__binding, link));
  SN__LIST_EACH(link, &part->programs) sn__program_release(SN__CONTAINER(link, sn__program, link));
  sn__compiler_free(part->compiler);
  for (int i = 0; i < part->key.constant_count; i++) sn_tensor_release(part->key.constants[i]);
  sn__free(part);
}

bool sn__part_reads(const sn__part *part, int index, const sn_tensor *input) {
  const sn__size_role role = part->key.graph->size_roles[part->key.inputs[index]];
  return input->buffer &&
         (role == SN__IS_READ || (role == SN__LEADS_TO_READ && input->count <= MOST_ELEMENTS_READ));
}
