/* Prints a run's outputs and its highest classes, for people or as JSON. */
#include "outputs.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SHOWN_VALUES = 8, USUAL_TOP = 5 };

/* The classes lie along the last axis that is longer than 1. */
static int64_t class_count(const sn_tensor *scores) {
  sn_shape shape = sn_tensor_shape(scores);
  while (shape.rank > 1 && shape.dims[shape.rank - 1] == 1) shape.rank--;
  return shape.rank > 0 ? shape.dims[shape.rank - 1] : 1;
}

/* The `top` highest classes in each row of the scores. */
typedef struct ranking {
  int64_t rows, top;
  sn_dtype dtype; /* that the scores had */
  double *scores;
  int64_t *classes;
} ranking;

static bool rank_classes(const runner *self, sn_tensor *scores, ranking *best, sn_error *error) {
  int64_t classes = class_count(scores), top = self->args->top ? self->args->top : USUAL_TOP;
  if (self->labels.items && (int64_t)self->labels.count != classes)
    return fail(error, "%s has %zu labels, and the output has %" PRId64 " classes", self->args->labels,
                self->labels.count, classes);
  best->rows = classes ? sn_shape_count(sn_tensor_shape(scores)) / classes : 0;
  best->top = top < classes ? top : classes;
  best->dtype = sn_tensor_dtype(scores);
  size_t count = (size_t)(best->rows * best->top);
  best->scores = allocate(count, sizeof *best->scores);
  best->classes = allocate(count, sizeof *best->classes);
  sn_scope *scope = begin_urgent(self->runtime, "top");
  sn_tensor *table = sn_reshape(scope, sn_cast(scope, scores, SN_F64), SN_SHAPE(best->rows, classes));
  sn_tensor *indices = NULL, *values = sn_top_k(scope, table, best->top, -1, &indices, NULL);
  sn_download(scope, values, best->scores, count * sizeof *best->scores);
  sn_download(scope, indices, best->classes, count * sizeof *best->classes);
  return finish(scope, error);
}

static void print_ranking(const ranking *best, word_list labels) {
  for (int64_t i = 0; i < best->rows * best->top; i++) {
    if (i % best->top == 0) putchar('\n');
    printf("%6" PRId64 "  %-10.6g%s%s\n", best->classes[i], best->scores[i], labels.items ? "  " : "",
           labels.items ? labels.items[best->classes[i]] : "");
  }
}

static void print_json_ranking(const ranking *best, word_list labels) {
  fputs(", \"top\": [", stdout);
  for (int64_t row = 0; row < best->rows; row++) {
    fputs(row ? ", [" : "[", stdout);
    for (int64_t k = 0; k < best->top; k++) {
      int64_t at = row * best->top + k;
      printf("%s{\"index\": %" PRId64 ", \"score\": ", k ? ", " : "", best->classes[at]);
      print_json_float(best->scores[at], best->dtype);
      if (labels.items) {
        fputs(", \"label\": ", stdout);
        print_json_string(labels.items[best->classes[at]]);
      }
      putchar('}');
    }
    putchar(']');
  }
  putchar(']');
}

/* The type in which elements are printed. */
static sn_dtype widest(sn_dtype dtype) {
  if (is_float(dtype)) return SN_F64;
  return dtype == SN_U64 ? SN_U64 : SN_I64;
}

static void print_element(const void *wide, int64_t index, sn_dtype dtype, bool json) {
  if (json && dtype == SN_BOOL)
    fputs(((const int64_t *)wide)[index] ? "true" : "false", stdout);
  else if (json && is_float(dtype))
    print_json_float(((const double *)wide)[index], dtype);
  else if (is_float(dtype))
    printf("%.6g", ((const double *)wide)[index]);
  else if (dtype == SN_U64)
    printf("%" PRIu64, ((const uint64_t *)wide)[index]);
  else
    printf("%" PRId64, ((const int64_t *)wide)[index]);
}

static bool print_output(sn_runtime *runtime, const char *name, sn_tensor *tensor, sn_error *error) {
  sn_dtype dtype = sn_tensor_dtype(tensor);
  int64_t count = sn_shape_count(sn_tensor_shape(tensor));
  int64_t shown = count < SHOWN_VALUES ? count : SHOWN_VALUES;
  sn_tensor *first = sn_tensor_view(tensor, 0, SN_SHAPE(shown), error);
  void *values = first ? read_as(runtime, first, widest(dtype), error) : NULL;
  sn_tensor_release(first);
  if (!values) return false;
  printf("%s: %s [", name, describe_tensor(tensor).text);
  for (int64_t i = 0; i < shown; i++) {
    fputs(i ? ", " : "", stdout);
    print_element(values, i, dtype, false);
  }
  puts(count > shown ? ", ...]" : "]");
  free(values);
  return true;
}

/* Prints the part of a tensor that lies at `index` among those of its first `axis` axes. */
static void print_nested(const void *wide, const sn_port *port, int axis, int64_t index) {
  if (axis == port->shape.rank) {
    print_element(wide, index, port->dtype, true);
    return;
  }
  putchar('[');
  for (int64_t i = 0; i < port->shape.dims[axis]; i++) {
    fputs(i ? ", " : "", stdout);
    print_nested(wide, port, axis + 1, index * port->shape.dims[axis] + i);
  }
  putchar(']');
}

/* Values that go to a file are not printed as well. */
static bool print_json_output(const runner *self, const char *name, sn_tensor *tensor, sn_error *error) {
  sn_port port = port_of(name, tensor);
  print_json_port(&port);
  if (self->args->output) return true;
  void *values = read_as(self->runtime, tensor, widest(port.dtype), error);
  if (!values) return false;
  if (sn_shape_count(port.shape) == 0) port.shape = SN_SHAPE(0);
  fputs(", \"values\": ", stdout);
  print_nested(values, &port, 0, 0);
  free(values);
  return true;
}

static void open_json_line(const char *path) {
  putchar('{');
  if (!path) return;
  fputs("\"file\": ", stdout);
  print_json_string(path);
  fputs(", ", stdout);
}

static bool print_json(const runner *self, const char *path, tensor_list outputs, const ranking *best,
                       sn_error *error) {
  open_json_line(path);
  fputs("\"outputs\": [", stdout);
  for (size_t i = 0; i < outputs.count; i++) {
    fputs(i ? ", {" : "{", stdout);
    if (!print_json_output(self, self->names.items[i], outputs.items[i], error)) return false;
    putchar('}');
  }
  putchar(']');
  if (best->scores) print_json_ranking(best, self->labels);
  puts("}");
  return true;
}

static bool print_text(const runner *self, const char *path, tensor_list outputs, const ranking *best,
                       sn_error *error) {
  if (path) printf("%s\n", path);
  for (size_t i = 0; i < outputs.count; i++)
    if (!print_output(self->runtime, self->names.items[i], outputs.items[i], error)) return false;
  print_ranking(best, self->labels);
  if (path) putchar('\n');
  return true;
}

bool report_outputs(const runner *self, const char *path, tensor_list outputs, sn_error *error) {
  ranking best = {0};
  bool ranks = (self->args->top || self->args->labels) && outputs.count > 0;
  bool done = (!ranks || rank_classes(self, outputs.items[0], &best, error)) &&
              (self->args->json ? print_json : print_text)(self, path, outputs, &best, error);
  free(best.scores);
  free(best.classes);
  return done && flush_output(error);
}

void report_bad_file(const runner *self, const char *path, const sn_error *cause) {
  fprintf(stderr, "sennet: %s\n", cause->message);
  if (!self->args->json) return;
  open_json_line(path);
  fputs("\"error\": ", stdout);
  print_json_string(cause->message);
  puts("}");
  fflush(stdout);
}
