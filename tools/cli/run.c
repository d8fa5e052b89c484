/* sennet run. */
#include "outputs.h"

#include <signal.h>
#include <stdlib.h>

sn_fence *start_run(const runner *self, const contents *file, tensor_list outputs, sn_error *error) {
  tensor_list inputs = make_tensor_list(sn_model_input_count(self->model));
  sn_run_options options = run_options(self->args, self->names);
  sn_fence *done = NULL;
  if (fill_inputs(&self->feed, file, LEFT_OUT_FAILS, inputs, error))
    done = submit_inference(self->runtime, self->model, inputs, outputs, &options);
  free_tensor_list(inputs);
  return done;
}

/* The outputs appear last, so that no failure leaves any. */
static bool deliver(const runner *self, tensor_list outputs, sn_error *error) {
  sn_trace_stop(self->runtime);
  if (!report_outputs(self, NULL, outputs, error)) return false;
  sink files;
  bool done = open_sink(self, &files, error) && add_outputs(&files, NULL, outputs, error) &&
              save_trace(self->runtime, self->args, error) && commit_outputs(&files, error);
  close_sink(&files);
  return done;
}

static bool run_once(const runner *self, sn_error *error) {
  tensor_list outputs = make_tensor_list(self->names.count);
  sn_fence *inference = start_run(self, NULL, outputs, error);
  bool done = inference && await(inference, error) && deliver(self, outputs, error);
  free_tensor_list(outputs);
  return done;
}

bool run_verb(sn_runtime *runtime, const arguments *args, sn_error *error) {
  /* A reader that has gone must make a write fail, so that unfinished files can be removed. */
  signal(SIGPIPE, SIG_IGN);
  runner self = {
      .runtime = runtime, .model = load_model(runtime, args->paths.items[0], args, error), .args = args};
  if (!self.model) return false;
  bool done = select_outputs(self.model, args, &self.names, error) && read_labels(&self, error) &&
              open_feed(runtime, self.model, args, &self.feed, error) &&
              (self.feed.many ? run_many(&self, error) : run_once(&self, error));
  close_feed(&self.feed);
  free((void *)self.names.items);
  free((void *)self.labels.items);
  free(self.label_text);
  sn_model_release(self.model);
  return done;
}
