/* Finds the verb, and gives it a runtime. */
#include "cli.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct verb {
  const char *name, *operands, *help;
  verb_bit bit;
  bool (*act)(sn_runtime *runtime, const arguments *args, sn_error *error);
} verbs[] = {
    {"run", "MODEL [-i [NAME=]VALUE ...] [FILE|FOLDER ...]",
     "Runs an ONNX model, once or on each of many files, and prints its outputs.", RUN, run_verb},
    {"bench", "MODEL", "Times whole inferences. Inputs that are left out are random.", BENCH, bench_verb},
    {"inspect", "MODEL",
     "Lists a model's inputs, outputs, metadata and operators, and all that Sennet lacks.", INSPECT,
     inspect_verb},
    {"check", "DIR ...", "Runs folders in ONNX's test-data layout.", CHECK, check_verb},
    {"trace", "FILE", "Says where each scope of a saved trace spent its time, and how it would scale.", TRACE,
     trace_verb},
};

enum { VERB_COUNT = sizeof verbs / sizeof verbs[0] };

sn_model *load_model(sn_runtime *runtime, const char *path, const arguments *args, sn_error *error) {
  return sn_model_load(runtime, path, SN_OPTIONS(sn_model_options, .skip_passes = args->skip_passes), error);
}

bool flush_output(sn_error *error) {
  return (fflush(stdout) == 0 && !ferror(stdout)) || fail(error, "cannot write to standard output");
}

bool save_trace(sn_runtime *runtime, const arguments *args, sn_error *error) {
  if (!flush_output(error)) return false;
  if (!args->trace) return true;
  sn_runtime_wait(runtime, SN_FOREVER);
  uint64_t dropped = sn_trace_dropped(runtime);
  if (dropped)
    fprintf(stderr, "sennet: the trace lacks its first %llu events\n", (unsigned long long)dropped);
  return sn_trace_save(runtime, args->trace, error) == SN_OK;
}

static void print_usage(FILE *file) {
  fputs("Usage: sennet VERB ...\n\n", file);
  for (int i = 0; i < VERB_COUNT; i++) fprintf(file, "  %-8s %s\n", verbs[i].name, verbs[i].help);
  fputs("\nEach verb has --help.\n", file);
}

static bool is_help(const char *word) {
  return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool start_trace(sn_runtime *runtime, const arguments *args, sn_error *error) {
  enum { TRACE_EVENTS = 1 << 18 };
  if (!args->trace) return true;
  return sn_trace_start(runtime, SN_OPTIONS(sn_trace_options, .capacity = TRACE_EVENTS), error) == SN_OK;
}

static int perform(const struct verb *verb, const arguments *args) {
  sn_error error;
  sn_runtime *runtime = sn_runtime_create(
      SN_OPTIONS(sn_runtime_options, .threads = (int)args->threads, .gemm = args->gemm), &error);
  bool done = runtime && start_trace(runtime, args, &error) && verb->act(runtime, args, &error);
  sn_runtime_destroy(runtime);
  fflush(stdout);
  if (!done && error.message[0]) fprintf(stderr, "sennet: %s\n", error.message);
  return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int start(const struct verb *verb, int count, char **words) {
  for (int i = 0; i < count; i++) {
    if (!is_help(words[i])) continue;
    printf("Usage: sennet %s %s\n\n%s\n\n", verb->name, verb->operands, verb->help);
    print_flags(verb->bit);
    return EXIT_SUCCESS;
  }
  arguments args;
  sn_error error;
  int status = EXIT_USAGE;
  if (parse_arguments(verb->bit, count, words, &args, &error))
    status = perform(verb, &args);
  else
    fprintf(stderr, "sennet: %s\nSee `sennet %s --help`.\n", error.message, verb->name);
  free_arguments(&args);
  return status;
}

static int dispatch(int count, char **words) {
  const char *first = count > 1 ? words[1] : "";
  for (int i = 0; i < VERB_COUNT; i++)
    if (strcmp(first, verbs[i].name) == 0) return start(&verbs[i], count - 2, words + 2);
  if (strcmp(first, "--version") == 0) {
    printf("sennet %d.%d.%d\n", sn_version() / 10000, sn_version() / 100 % 100, sn_version() % 100);
    return EXIT_SUCCESS;
  }
  if (first[0] && !is_help(first)) fprintf(stderr, "sennet: there is no verb \"%s\"\n", first);
  print_usage(is_help(first) ? stdout : stderr);
  return is_help(first) ? EXIT_SUCCESS : EXIT_USAGE;
}

/* The next file to be opened would take a closed stream's number, and get what is printed. So each is held
 * by a descriptor that is open the wrong way, on which any use still fails. */
static void hold_closed_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int count, char **words) {
  /* Past a limit on file size a write must fail, so that its file can be removed. */
  signal(SIGXFSZ, SIG_IGN);
  hold_closed_streams();
  setlocale(LC_CTYPE, "C.UTF-8");
  sn_error error;
  int status = dispatch(count, words);
  if (status != EXIT_SUCCESS || flush_output(&error)) return status;
  fprintf(stderr, "sennet: %s\n", error.message);
  return EXIT_FAILURE;
}
