/* The sennet command. It uses the public API alone. inputs.h and outputs.h have the way in and the way out.
 *
 * A function here that fails has put the cause in the sn_error that it was given, for its caller to print. */
#ifndef SENNET_CLI_H
#define SENNET_CLI_H

#include <sennet/sennet.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

typedef struct word_list {
  const char **items;
  size_t count;
} word_list;

/* One value, or one for each channel. */
typedef struct channel_values {
  float values[4];
  int count;
} channel_values;

typedef struct arguments {
  word_list paths, inputs, shapes, dims, selected;
  const char *output, *trace, *labels, *skip_passes, *scope, *svg;
  sn_gemm gemm;
  long threads, top, runs, in_flight, seed, rate, last, slowest;
  channel_values scale, mean, std;
  bool bgr, json, profile, nodes;
} arguments;

/* arguments.c */

typedef enum verb_bit { RUN = 1, BENCH = 2, INSPECT = 4, CHECK = 8, TRACE = 16 } verb_bit;

/* The caller must free the arguments, also after a failure. */
bool parse_arguments(verb_bit verb, int count, char **words, arguments *args, sn_error *error);
void free_arguments(arguments *args);
void print_flags(verb_bit verb);

/* "1x3x224x224" or "1,3,224,224". */
bool parse_shape(const char *text, sn_shape *shape);

typedef struct named_size {
  const char *name; /* not ended by a zero byte */
  size_t length;
  int64_t size;
} named_size;

/* Reads the first of "batch=8,length=128", and moves past it. False at the end, or at anything else. */
bool next_named_size(const char **words, named_size *named);

/* errors.c */

/* Returns false. */
bool fail(sn_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "`path`: " in front of the cause, and returns false. */
bool blame(sn_error *error, const char *path);

/* The command exits if one of these finds no memory. New memory from `allocate` is zeroed. */
void *allocate(size_t count, size_t item_size);
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns `items` with room for one more than `count`. Only this function may have sized it. */
void *grow(void *items, size_t count, size_t item_size);

/* A phrase for a message. What does not fit is cut off. */
typedef struct text {
  char text[512];
} text;

/* Adds a name to a list with commas. */
void add_name(text *list, const char *name);

/* main.c */

sn_model *load_model(sn_runtime *runtime, const char *path, const arguments *args, sn_error *error);

/* Fails if anything that was printed did not arrive. */
bool flush_output(sn_error *error);

/* Flushes standard output, and then saves the trace if one was asked for. */
bool save_trace(sn_runtime *runtime, const arguments *args, sn_error *error);

/* The verbs. */
bool run_verb(sn_runtime *runtime, const arguments *args, sn_error *error);
bool bench_verb(sn_runtime *runtime, const arguments *args, sn_error *error);
bool inspect_verb(sn_runtime *runtime, const arguments *args, sn_error *error);
bool check_verb(sn_runtime *runtime, const arguments *args, sn_error *error);
bool trace_verb(sn_runtime *runtime, const arguments *args, sn_error *error);

/* tensors.c */

typedef struct tensor_list {
  sn_tensor **items; /* each with a reference, or NULL */
  size_t count;
} tensor_list;

tensor_list make_tensor_list(size_t count);
void free_tensor_list(tensor_list list);

sn_port port_of(const char *name, const sn_tensor *tensor);

/* "f32 1x3x224x224". An open size is spelt by its name, or as "?". */
void print_port(FILE *file, const sn_port *port);
text describe_port(const sn_port *port);
text describe_tensor(const sn_tensor *tensor);

/* The names of a model's inputs or of its outputs. */
typedef const sn_port *(*port_getter)(const sn_model *model, size_t index);
text port_names(const sn_model *model, port_getter port_at);

bool is_float(sn_dtype dtype);

/* A scope for work that the command waits for at once. It goes ahead of the inferences in flight. */
sn_scope *begin_urgent(sn_runtime *runtime, const char *label);

/* Ends a scope and waits for it. The second returns a new reference to `result`, or NULL. */
bool finish(sn_scope *scope, sn_error *error);
sn_tensor *finish_with(sn_scope *scope, sn_tensor *result, sn_error *error);

/* Waits for a fence and releases it. */
bool await(sn_fence *fence, sn_error *error);

/* A tensor's elements in another type, for the caller to free; or NULL. */
void *read_as(sn_runtime *runtime, sn_tensor *tensor, sn_dtype dtype, sn_error *error);

/* Takes over the reference to `given`, which may be NULL, and returns it in the port's type. A float may
 * round, but not overflow. Anything else must stay the same number. */
sn_tensor *convert_for_port(sn_runtime *runtime, sn_tensor *given, const sn_port *port, sn_error *error);

/* The outputs that --select names, or else all. The caller frees the list, and the model owns the names. */
bool select_outputs(const sn_model *model, const arguments *args, word_list *names, sn_error *error);

sn_run_options run_options(const arguments *args, word_list output_names);

/* Submits one inference, and returns its fence. `outputs` gets new references in place of its old ones. */
sn_fence *submit_inference(sn_runtime *runtime, sn_model *model, tensor_list inputs, tensor_list outputs,
                           const sn_run_options *options);

/* npy.c */

bool is_npy(const char *data, size_t size);
sn_tensor *parse_npy(sn_runtime *runtime, const char *data, size_t size, sn_error *error);

/* A .npy file in its two parts. */
typedef struct npy_file {
  char header[384];
  size_t header_size;
  void *elements;
  size_t elements_size;
} npy_file;

npy_file make_npy(sn_dtype dtype, sn_shape shape, void *elements);

/* json.c, which prints to standard output */

/* Bytes that are not UTF-8 become U+FFFD. */
void print_json_string(const char *string);

/* With the digits that `dtype` needs. NaN and the infinities, which JSON lacks, are strings. */
void print_json_float(double value, sn_dtype dtype);

/* The members "name", "dtype" and "shape", without braces. */
void print_json_port(const sn_port *port);

/* progress.c */

double now_ms(void);

/* A counter on standard error, if that is a terminal. */
typedef struct progress {
  bool enabled, visible;
  double due_ms;
} progress;

enum { PROGRESS_MS = 250 };

progress start_progress(bool wanted);
void show_progress(progress *self, size_t done, size_t total);

/* Clears the line for other text. */
void hide_progress(progress *self);

/* profile.c */

/* Prints where the time of the `runs` inferences in the trace went, by op or by node. */
void print_profile(FILE *file, sn_runtime *runtime, long runs, bool nodes);

#endif
