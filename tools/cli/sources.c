/* Sorts the words of -i and the operands by input, and expands folders and patterns. */
#include "files.h"
#include "inputs.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Names and paths may both hold an equals sign, so the longest name that fits wins. */
bool split_name(const sn_model *model, const char **word, size_t *index, sn_error *error) {
  const char *whole = *word;
  *index = sn_model_input_count(model);
  for (size_t i = 0; i < sn_model_input_count(model); i++) {
    const char *name = sn_model_input(model, i)->name;
    size_t length = strlen(name);
    if (strncmp(whole, name, length) != 0 || whole[length] != '=' || whole + length < *word) continue;
    *index = i;
    *word = whole + length + 1;
  }
  if (*word != whole || !strchr(whole, '=') || access(whole, F_OK) == 0) return true;
  return fail(error, "the model has no input \"%.*s\"; its inputs are: %s", (int)strcspn(whole, "="), whole,
              port_names(model, sn_model_input).text);
}

/* Takes over the path. */
static void add_path(source *self, char *path) {
  self->paths = grow(self->paths, self->path_count, sizeof *self->paths);
  self->paths[self->path_count++] = path;
  if (self->path_count > 1) self->many = true;
}

/* A folder's files are picked by name, so that a damaged photo is an error and a README is not. */
static bool is_named_as_input(const char *name) {
  static const char *const suffixes[] = {".npy",  ".npz",  ".pb",  ".png", ".jpg",
                                         ".jpeg", ".jfif", ".wav", ".flac"};
  for (size_t i = 0; i < sizeof suffixes / sizeof suffixes[0]; i++)
    if (has_suffix(name, suffixes[i])) return true;
  return false;
}

static int is_visible(const struct dirent *entry) {
  return entry->d_name[0] != '.';
}

static bool add_folder(source *self, const char *folder, sn_error *error) {
  struct dirent **entries;
  int count = scandir(folder, &entries, is_visible, versionsort), skipped = 0;
  if (count < 0) return fail(error, "cannot read %s: %s", folder, strerror(errno));
  text example = {""};
  for (int i = 0; i < count; i++) {
    char *path = format_text("%s%s%s", folder, has_suffix(folder, "/") ? "" : "/", entries[i]->d_name);
    if (is_named_as_input(path) && !is_folder(path)) {
      add_path(self, path);
    } else {
      if (skipped == 0) add_name(&example, entries[i]->d_name);
      skipped++;
      free(path);
    }
    free(entries[i]);
  }
  free((void *)entries);
  if (skipped == count)
    return fail(error, "%s has no .npy, .npz, .pb, .png, .jpg, .wav or .flac file directly in it", folder);
  if (skipped > 0)
    fprintf(stderr, "sennet: %s: skipping %d of %d entries by their names, such as %s\n", folder, skipped,
            count, example.text);
  return true;
}

static int compare_naturally(const void *a, const void *b) {
  return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The shell leaves the pattern in NAME=*.png alone. Its files come in the order that a folder's do. */
static bool add_matches(source *self, const char *pattern, sn_error *error) {
  glob_t matches = {0};
  bool found = glob(pattern, GLOB_NOSORT, NULL, &matches) == 0;
  if (found) qsort((void *)matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, compare_naturally);
  for (size_t i = 0; found && i < matches.gl_pathc; i++)
    add_path(self, format_text("%s", matches.gl_pathv[i]));
  globfree(&matches);
  return found || fail(error, "no file matches %s", pattern);
}

static bool add_word(const sn_model *model, const char *word, bool operand, source *sources,
                     sn_error *error) {
  size_t index;
  if (!split_name(model, &word, &index, error)) return false;
  const sn_port *port = sn_model_input(model, index);
  if (port && !word[0]) return fail(error, "input \"%s\" is given no value", port->name);
  source *self = &sources[index];
  bool literal = is_literal(word) && (port || !operand);
  if (self->literal || (literal && self->path_count > 0))
    return port ? fail(error, "input \"%s\" is given twice", port->name)
                : fail(error, "say which input %s is for, with NAME=", literal ? word : self->literal);
  if (literal) {
    self->literal = word;
    return true;
  }
  if (is_folder(word)) {
    self->many = true;
    return add_folder(self, word, error);
  }
  if (strpbrk(word, "*?[") && access(word, F_OK) != 0) {
    self->many = true;
    return add_matches(self, word, error);
  }
  if (!operand && is_mistyped_list(word))
    return fail(error, "\"%s\" is neither a file nor a list of numbers", word);
  add_path(self, format_text("%s", word));
  if (operand && !port) self->many = true;
  return true;
}

bool find_sources(const sn_model *model, const arguments *args, source *sources, sn_error *error) {
  for (size_t i = 0; i < args->inputs.count; i++)
    if (!add_word(model, args->inputs.items[i], false, sources, error)) return false;
  for (size_t i = 1; i < args->paths.count; i++)
    if (!add_word(model, args->paths.items[i], true, sources, error)) return false;
  return true;
}

void free_source(source *self) {
  for (size_t i = 0; i < self->path_count; i++) free(self->paths[i]);
  free((void *)self->paths);
}
