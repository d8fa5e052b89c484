/* sennet check. A case is a folder with model.onnx and test_data_set_N/{input,output}_K.pb. */
#include "inputs.h"

#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct checker {
  sn_runtime *runtime;
  const arguments *args;
  int passed, failed;
} checker;

/* ONNX's own tolerance for floats, widened to what a half can hold. Integers are compared exactly. */
static bool compare(sn_runtime *runtime, sn_tensor *got, sn_tensor *want, sn_error *error) {
  if (strcmp(describe_tensor(got).text, describe_tensor(want).text) != 0)
    return fail(error, "the result is %s, and should be %s", describe_tensor(got).text,
                describe_tensor(want).text);
  sn_dtype dtype = sn_tensor_dtype(want), wide = is_float(dtype) ? SN_F64 : SN_I64;
  double tolerance = dtype == SN_BF16 ? 0x1p-6 : dtype == SN_F16 ? 0x1p-8 : 1e-3;
  void *a = read_as(runtime, got, wide, error), *b = read_as(runtime, want, wide, error);
  bool same = a && b;
  for (int64_t i = 0, count = sn_shape_count(sn_tensor_shape(want)); same && i < count; i++) {
    if (wide == SN_I64) {
      long long x = ((int64_t *)a)[i], y = ((int64_t *)b)[i];
      same = x == y || fail(error, "element %lld is %lld, and should be %lld", (long long)i, x, y);
    } else {
      double x = ((double *)a)[i], y = ((double *)b)[i];
      same = x == y || (isnan(x) && isnan(y)) || (isfinite(y) && fabs(x - y) <= 1e-6 + tolerance * fabs(y)) ||
             fail(error, "element %lld is %.9g, and should be %.9g", (long long)i, x, y);
    }
  }
  free(a);
  free(b);
  return same;
}

static sn_tensor *read_tensor(const checker *self, const char *path, const sn_port *port, sn_error *error) {
  contents file;
  sn_tensor *tensor = NULL;
  if (load_contents(path, self->args, &file, error)) {
    tensor = contents_for_port(self->runtime, &file, port, self->args, error);
    if (!tensor) blame(error, path);
  }
  free_contents(&file);
  return tensor;
}

static bool check_data_set(const checker *self, sn_model *model, const char *folder, sn_error *error) {
  char path[PATH_MAX + 64];
  tensor_list inputs = make_tensor_list(sn_model_input_count(model)),
              outputs = make_tensor_list(sn_model_output_count(model));
  bool same = true;
  for (size_t i = 0; same && i < inputs.count; i++) {
    snprintf(path, sizeof path, "%s/input_%zu.pb", folder, i);
    inputs.items[i] = read_tensor(self, path, sn_model_input(model, i), error);
    same = inputs.items[i] != NULL;
  }
  same = same && await(submit_inference(self->runtime, model, inputs, outputs, NULL), error);
  for (size_t i = 0; same && i < outputs.count; i++) {
    snprintf(path, sizeof path, "%s/output_%zu.pb", folder, i);
    sn_tensor *want = read_tensor(self, path, &(sn_port){.name = ""}, error);
    same = want && (compare(self->runtime, outputs.items[i], want, error) ||
                    blame(error, sn_model_output(model, i)->name));
    sn_tensor_release(want);
  }
  free_tensor_list(inputs);
  free_tensor_list(outputs);
  return same;
}

static bool check_case(const checker *self, const char *folder, const char *model_path, sn_error *error) {
  sn_model *model = load_model(self->runtime, model_path, self->args, error);
  bool same = model != NULL;
  for (int set = 0; same; set++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/test_data_set_%d", folder, set);
    if (access(path, F_OK) != 0) {
      same = set > 0 || fail(error, "it has no test_data_set_0");
      break;
    }
    same = check_data_set(self, model, path, error);
  }
  sn_model_release(model);
  return same;
}

/* Returns whether the folder is a case. */
static bool try_case(checker *self, const char *folder) {
  char path[PATH_MAX + 16];
  sn_error error;
  snprintf(path, sizeof path, "%s/model.onnx", folder);
  if (access(path, F_OK) != 0) return false;
  bool passed = check_case(self, folder, path, &error);
  if (!passed) printf("FAIL %s: %s\n", folder, error.message);
  self->passed += passed;
  self->failed += !passed;
  return true;
}

/* A folder is a case, or holds cases. */
static void check_folder(checker *self, const char *folder) {
  if (try_case(self, folder)) return;
  struct dirent **entries = NULL;
  bool found = false;
  for (int i = 0, count = scandir(folder, &entries, NULL, alphasort); i < count; i++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
    if (entries[i]->d_name[0] != '.') found |= try_case(self, path);
    free(entries[i]);
  }
  free((void *)entries);
  if (!found) printf("FAIL %s: there is no model.onnx in it, or in its folders\n", folder);
  self->failed += !found;
}

bool check_verb(sn_runtime *runtime, const arguments *args, sn_error *error) {
  checker self = {runtime, args};
  for (size_t i = 0; i < args->paths.count; i++) check_folder(&self, args->paths.items[i]);
  printf("%d passed, %d failed\n", self.passed, self.failed);
  *error = (sn_error){0};
  return save_trace(runtime, args, error) && self.failed == 0;
}
