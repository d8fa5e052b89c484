/* Decodes several conversations at once on one pool, each with a cache that grows in place.
 *
 *   conversations MODEL.onnx COUNT PROMPT...
 *
 * MODEL is a decoder as Hugging Face publishes them, in f32, with a declared head size. Each PROMPT is token
 * numbers between commas, and gets COUNT more. A step submits the next one from its callback, so no thread
 * waits between tokens. */
#include <sennet/sennet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS = 256, MOST_TOKENS = 2048, MOST_CONVERSATIONS = 16 };
static const char PAST[] = "past_key_values";

typedef struct conversation {
  sn_runtime *runtime;
  sn_model *model;
  int64_t tokens[MOST_TOKENS];
  int64_t count, cached, wanted; /* of tokens */
  sn_tensor *caches[MOST_PORTS]; /* by the input that each is for */
  sn_event *finished;
} conversation;

/* The output that continues an input, such as present.3.key for past_key_values.3.key; or -1. */
static int present_of(const sn_model *model, const sn_port *input) {
  char name[256];
  if (strncmp(input->name, PAST, strlen(PAST)) != 0) return -1;
  snprintf(name, sizeof name, "present%s", input->name + strlen(PAST));
  return sn_model_find_output(model, name);
}

static sn_tensor *make_input(conversation *self, sn_scope *s, size_t index) {
  const sn_port *port = sn_model_input(self->model, index);
  const sn_shape new_tokens = SN_SHAPE(1, self->count - self->cached);
  if (self->caches[index]) return self->caches[index];
  if (strcmp(port->name, "input_ids") == 0)
    return sn_upload(s, SN_I64, new_tokens, self->tokens + self->cached);
  if (strcmp(port->name, "attention_mask") == 0) return sn_fill(s, SN_I64, SN_SHAPE(1, self->count), 1);
  if (strcmp(port->name, "position_ids") == 0) {
    int64_t positions[MOST_TOKENS];
    for (int64_t i = self->cached; i < self->count; i++) positions[i] = i;
    return sn_upload(s, SN_I64, new_tokens, positions + self->cached);
  }
  return sn_fill(s, port->dtype, SN_SHAPE(1, port->shape.dims[1], 0, port->shape.dims[3]), 0);
}

static void after_step(sn_fence *done, void *user);

static void submit_step(conversation *self) {
  const size_t input_count = sn_model_input_count(self->model);
  sn_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
  sn_scope *s = sn_scope_begin(self->runtime, SN_OPTIONS(sn_scope_options, .label = "step"));
  for (size_t i = 0; i < input_count; i++) inputs[i] = make_input(self, s, i);
  sn_model_run(s, self->model, inputs, input_count, outputs, sn_model_output_count(self->model), NULL);

  /* Feeding `present` back as `past` is all that it takes for a cache to grow in place. */
  for (size_t i = 0; i < input_count; i++) {
    const int present = present_of(self->model, sn_model_input(self->model, i));
    sn_tensor_release(self->caches[i]);
    self->caches[i] = present < 0 ? NULL : sn_tensor_retain(outputs[present]);
  }
  sn_tensor *last = sn_gather(s, outputs[0], sn_scalar(s, SN_I64, -1), 1);
  sn_download(s, sn_argmax(s, last, -1, false), &self->tokens[self->count], sizeof(int64_t));
  self->cached = self->count;

  sn_fence *done = sn_scope_end(s);
  if (sn_fence_on_done(done, after_step, self) != SN_OK) sn_event_fail(self->finished, "out of memory");
  sn_fence_release(done);
}

static void after_step(sn_fence *done, void *user) {
  conversation *self = user;
  if (sn_fence_poll(done) != SN_OK)
    sn_event_fail(self->finished, sn_fence_message(done));
  else if (++self->count == self->wanted)
    sn_event_complete(self->finished);
  else
    submit_step(self);
}

/* Returns a fence for the whole conversation, or NULL. */
static sn_fence *start(conversation *self, char *prompt, long more) {
  do self->tokens[self->count++] = strtol(prompt, &prompt, 10);
  while (self->count < MOST_TOKENS && *prompt++ == ',');
  self->wanted = self->count + more;
  if (self->wanted <= MOST_TOKENS) self->finished = sn_event_create(self->runtime, NULL, NULL);
  if (!self->finished) return NULL;
  sn_fence *fence = sn_event_fence(self->finished);
  submit_step(self);
  return fence;
}

static bool finish(conversation *self, sn_fence *fence) {
  const bool ok = fence && sn_fence_wait(fence, SN_FOREVER) == SN_OK;
  if (!ok) fprintf(stderr, "%s\n", fence ? sn_fence_message(fence) : "the conversation is too long");
  for (int64_t i = 0; ok && i < self->count; i++)
    printf("%lld%c", (long long)self->tokens[i], i + 1 < self->count ? ',' : '\n');
  for (int i = 0; i < MOST_PORTS; i++) sn_tensor_release(self->caches[i]);
  sn_fence_release(fence);
  return ok;
}

int main(int count, char **words) {
  static conversation all[MOST_CONVERSATIONS];
  const int conversations = count - 3;
  const long more = count > 2 ? strtol(words[2], NULL, 10) : 0;
  if (conversations < 1 || conversations > MOST_CONVERSATIONS || more < 1 || more > MOST_TOKENS) {
    fputs("usage: conversations MODEL.onnx COUNT PROMPT...\n", stderr);
    return 2;
  }
  sn_error error = {.message = "the model has too many ports"};
  sn_runtime *runtime = sn_runtime_create(NULL, &error);
  sn_model *model = runtime ? sn_model_load(runtime, words[1], NULL, &error) : NULL;
  bool ok = model && sn_model_input_count(model) <= MOST_PORTS && sn_model_output_count(model) <= MOST_PORTS;
  if (ok) {
    sn_fence *fences[MOST_CONVERSATIONS];
    for (int i = 0; i < conversations; i++) {
      all[i].runtime = runtime;
      all[i].model = model;
      fences[i] = start(&all[i], words[3 + i], more);
    }
    for (int i = 0; i < conversations; i++) ok &= finish(&all[i], fences[i]);
  } else {
    fprintf(stderr, "%s\n", error.message);
  }
  sn_model_release(model);
  sn_runtime_destroy(runtime);
  return ok ? 0 : 1;
}
