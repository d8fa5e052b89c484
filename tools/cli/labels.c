/* Reads the classes' names, one from each line of a file. */
#include "outputs.h"

#include <string.h>

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* Ends a line in place, without its trailing blanks, and returns the next one. */
static char *cut_line(char *line) {
  char *end = line + strcspn(line, "\r\n"), *next = end;
  if (*next == '\r') next++;
  if (*next == '\n') next++;
  while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
  *end = '\0';
  return next;
}

/* Blank lines at the end are not labels. */
static bool split_labels(char *data, size_t size, word_list *labels, sn_error *error) {
  if (memchr(data, '\0', size))
    return fail(error, "it is not UTF-8 text; if it is UTF-16, save it again as UTF-8");
  if (strncmp(data, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) data += strlen(BYTE_ORDER_MARK);
  labels->items = allocate(size + 1, sizeof *labels->items);
  for (size_t lines = 0; *data; lines++) {
    labels->items[lines] = data;
    data = cut_line(data);
    if (labels->items[lines][0]) labels->count = lines + 1;
  }
  return true;
}

bool read_labels(runner *self, sn_error *error) {
  const char *path = self->args->labels;
  if (!path) return true;
  size_t size;
  self->label_text = read_file(path, &size, error);
  if (!self->label_text) return false;
  return split_labels(self->label_text, size, &self->labels, error) || blame(error, path);
}
