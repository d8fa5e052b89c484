/* The options of every verb, in one table, and the parsers of their values. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A count is a whole number from 1, and a number one from 0. Words may be given several times. */
typedef enum flag_kind { SWITCH, WORD, WORDS, COUNT, NUMBER, CHANNELS, GEMM } flag_kind;

#define FIELD(name) offsetof(arguments, name)
static const struct flag {
  const char *name, *alias, *value;
  unsigned verbs;
  flag_kind kind;
  size_t field;
  const char *help;
} flags[] = {
    {"--input", "-i", "[NAME=]VALUE", RUN | BENCH, WORDS, FIELD(inputs),
     "a .npy, .npz, .pb, PNG, JPEG, WAV or FLAC file, or numbers"},
    {"--output", "-o", "DIR|FILE.npz", RUN, WORD, FIELD(output),
     "write DIR/output_0.npy and so on, or one archive by name"},
    {"--select", NULL, "NAME[,NAME]", RUN | BENCH, WORDS, FIELD(selected), "compute only these outputs"},
    {"--top", NULL, "K", RUN, COUNT, FIELD(top), "list the K highest classes of the first output"},
    {"--labels", NULL, "FILE", RUN, WORD, FIELD(labels), "the classes' names, one on each line"},
    {"--seed", NULL, "N", RUN, NUMBER, FIELD(seed), "for the model's random operators"},
    {"--shape", NULL, "[NAME=]1x3x224x224", RUN | BENCH, WORDS, FIELD(shapes),
     "the shape of a random input or an image; open sizes default to 1, or the image's"},
    {"--dim", NULL, "NAME=N", RUN | BENCH, WORDS, FIELD(dims),
     "a named size, such as batch=8, in every input"},
    {"--rate", NULL, "HZ", RUN | BENCH, COUNT, FIELD(rate), "resample sound to this rate"},
    {"--scale", NULL, "S[,S,S]", RUN | BENCH, CHANNELS, FIELD(scale),
     "an image becomes (pixel * S - M) / D; S is 1/255 for floats"},
    {"--mean", NULL, "M[,M,M]", RUN | BENCH, CHANNELS, FIELD(mean), "0 by default"},
    {"--std", NULL, "D[,D,D]", RUN | BENCH, CHANNELS, FIELD(std), "1 by default"},
    {"--bgr", NULL, "", RUN | BENCH, SWITCH, FIELD(bgr), "give an image's channels as blue, green, red"},
    {"--runs", NULL, "R", BENCH, COUNT, FIELD(runs), "inferences to time; by default about a second's worth"},
    {"--in-flight", NULL, "K", BENCH, COUNT, FIELD(in_flight), "inferences at a time; 1 by default"},
    {"--in-flight", NULL, "K", RUN, COUNT, FIELD(in_flight),
     "files at a time; by default it follows the threads"},
    {"--json", NULL, "", RUN, SWITCH, FIELD(json), "print a line of JSON for each run"},
    {"--json", NULL, "", BENCH | INSPECT, SWITCH, FIELD(json), "print one JSON object"},
    {"--profile", NULL, "", BENCH, SWITCH, FIELD(profile), "add a table by op"},
    {"--nodes", NULL, "", BENCH, SWITCH, FIELD(nodes), "add a table by node"},
    {"--scope", NULL, "NUMBER|LABEL", TRACE, WORD, FIELD(scope), "only this scope, or those with this label"},
    {"--last", NULL, "K", TRACE, COUNT, FIELD(last), "only the last K scopes"},
    {"--slowest", NULL, "K", TRACE, COUNT, FIELD(slowest), "only the K slowest scopes"},
    {"--nodes", NULL, "", TRACE, SWITCH, FIELD(nodes), "list every step of each critical path"},
    {"--json", NULL, "", TRACE, SWITCH, FIELD(json), "print a line of JSON for each scope"},
    {"--svg", NULL, "FILE", TRACE, WORD, FIELD(svg), "draw the timeline; by default, of the last 8 scopes"},
    {"--threads", NULL, "N", RUN | BENCH | CHECK, COUNT, FIELD(threads),
     "by default, as many as there are CPUs to use"},
    {"--trace", NULL, "FILE", RUN | BENCH | CHECK, WORD, FIELD(trace), "write a trace for Perfetto"},
    {"--gemm", NULL, "auto|blas|builtin", RUN | BENCH | CHECK, GEMM, FIELD(gemm), "who multiplies matrices"},
    {"--skip-passes", NULL, "LIST", RUN | BENCH | CHECK, WORD, FIELD(skip_passes),
     "rewrites to leave out, or \"all\""},
};

enum { FLAG_COUNT = sizeof flags / sizeof flags[0] };

void print_flags(verb_bit verb) {
  for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
    if (!(flag->verbs & verb)) continue;
    int width = printf("  %s%s%s %s", flag->alias ? flag->alias : "", flag->alias ? ", " : "", flag->name,
                       flag->value);
    printf("%*s%s\n", width < 30 ? 30 - width : 1, "", flag->help);
  }
}

bool parse_shape(const char *words, sn_shape *shape) {
  *shape = SN_SCALAR;
  if (strcmp(words, "scalar") == 0) return true;
  for (words += strspn(words, "[( "); isdigit((unsigned char)*words) && shape->rank < SN_MAX_RANK;) {
    char *end;
    shape->dims[shape->rank++] = strtoll(words, &end, 10);
    words = end + strspn(end, " ");
    if (!words[strspn(words, ",]) ")]) return sn_shape_count(*shape) >= 0;
    if (strncmp(words, "×", strlen("×")) == 0)
      words += strlen("×");
    else if (strchr("xX,", *words))
      words++;
    words += strspn(words, " ");
  }
  return false;
}

bool next_named_size(const char **words, named_size *named) {
  const char *name = *words + strspn(*words, " "), *equals = strchr(name, '=');
  if (!equals) return false;
  char *end;
  errno = 0;
  *named =
      (named_size){.name = name, .length = (size_t)(equals - name), .size = strtoll(equals + 1, &end, 10)};
  while (named->length > 0 && name[named->length - 1] == ' ') named->length--;
  if (errno || end == equals + 1 || named->length == 0 || named->size < 0) return false;
  end += strspn(end, " ");
  if (*end && *end != ',') return false;
  *words = *end ? end + 1 : end;
  return true;
}

/* Numbers or fractions, such as 1/255, between commas. */
static bool parse_channels(const char *words, channel_values *channels) {
  for (channels->count = 0; channels->count < 4; words++) {
    char *end;
    float value = strtof(words, &end);
    if (end > words && *end == '/') value /= strtof(end + 1, &end);
    if (end == words || !isfinite(value)) return false;
    channels->values[channels->count++] = value;
    if (*end != ',') return *end == '\0';
    words = end;
  }
  return false;
}

static bool parse_gemm(const char *name, sn_gemm *gemm) {
  static const char *const names[] = {
      [SN_GEMM_AUTO] = "auto", [SN_GEMM_BLAS] = "blas", [SN_GEMM_BUILTIN] = "builtin"};
  for (sn_gemm each = SN_GEMM_AUTO; each <= SN_GEMM_BUILTIN; each++) {
    if (strcmp(name, names[each]) != 0) continue;
    *gemm = each;
    return true;
  }
  return false;
}

static void add_word(word_list *list, const char *word) {
  list->items = grow((void *)list->items, list->count, sizeof *list->items);
  list->items[list->count++] = word;
}

static bool set_flag(const struct flag *flag, const char *value, arguments *args, sn_error *error) {
  void *field = (char *)args + flag->field;
  const int least = flag->kind == COUNT;
  char *end;
  switch (flag->kind) {
  case SWITCH: *(bool *)field = true; break;
  case WORD: *(const char **)field = value; break;
  case WORDS: add_word(field, value); break;
  case CHANNELS:
    return parse_channels(value, field) ||
           fail(error, "%s takes 1 to 4 numbers between commas, not \"%s\"", flag->name, value);
  case GEMM:
    return parse_gemm(value, field) || fail(error, "--gemm takes auto, blas or builtin, not \"%s\"", value);
  case COUNT:
  case NUMBER:
    errno = 0;
    *(long *)field = strtol(value, &end, 10);
    if (errno || end == value || *end || *(long *)field < least || *(long *)field > INT32_MAX)
      return fail(error, "%s takes a whole number from %d, not \"%s\"", flag->name, least, value);
  }
  return true;
}

static const struct flag *find_flag(verb_bit verb, const char *word) {
  size_t length = strcspn(word, "=");
  for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
    bool named = (strlen(flag->name) == length && strncmp(flag->name, word, length) == 0) ||
                 (flag->alias && strcmp(flag->alias, word) == 0);
    if (named && (flag->verbs & verb)) return flag;
  }
  return NULL;
}

static bool check_sizes(const arguments *args, sn_error *error) {
  for (size_t i = 0; i < args->shapes.count; i++) {
    const char *word = args->shapes.items[i], *equals = strrchr(word, '=');
    if (!parse_shape(equals ? equals + 1 : word, &(sn_shape){0}))
      return fail(error, "\"%s\" is not a shape such as 1x3x224x224", word);
  }
  for (size_t i = 0; i < args->dims.count; i++) {
    const char *rest = args->dims.items[i];
    do {
      if (!next_named_size(&rest, &(named_size){0}))
        return fail(error, "\"%s\" is not a named size such as batch=8", args->dims.items[i]);
    } while (*rest);
  }
  return true;
}

static bool check_operands(verb_bit verb, word_list paths, sn_error *error) {
  if (verb == CHECK) return paths.count > 0 || fail(error, "name a folder");
  if (verb == TRACE) return paths.count == 1 || fail(error, "name one trace");
  if (paths.count == 0) return fail(error, "name a model");
  if (verb == RUN || paths.count == 1) return true;
  if (verb == INSPECT) return fail(error, "name one model");
  return fail(error, "name one model; give \"%s\" with -i if it is an input", paths.items[1]);
}

bool parse_arguments(verb_bit verb, int count, char **words, arguments *args, sn_error *error) {
  *args = (arguments){0};
  for (int i = 0; i < count; i++) {
    if (words[i][0] != '-') {
      add_word(&args->paths, words[i]);
      continue;
    }
    const struct flag *flag = find_flag(verb, words[i]);
    if (!flag) return fail(error, "there is no option %s", words[i]);
    const char *equals = strchr(words[i], '='), *value = equals ? equals + 1 : "";
    if (flag->kind == SWITCH && equals) return fail(error, "%s takes no value", flag->name);
    if (flag->kind != SWITCH && !equals) {
      if (i + 1 == count) return fail(error, "%s takes %s", flag->name, flag->value);
      value = words[++i];
    }
    if (!set_flag(flag, value, args, error)) return false;
  }
  return check_sizes(args, error) && check_operands(verb, args->paths, error);
}

void free_arguments(arguments *args) {
  const word_list lists[] = {args->paths, args->inputs, args->shapes, args->dims, args->selected};
  for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) free((void *)lists[i].items);
}
