/* Reads the files of tools/digits, for the examples that use them. */
#ifndef EXAMPLES_DIGIT_DATA_H
#define EXAMPLES_DIGIT_DATA_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10, MAX_DIGITS = 2048, MAX_PATH = 4096 };

typedef struct digit_set {
  int count;
  int labels[MAX_DIGITS];
  float images[MAX_DIGITS][PIXELS]; /* from 0 for blank to 1 */
} digit_set;

static inline bool parse_digit(const char *line, int *label, float *image) {
  static const char ink[] = "0123456789abcdefg";
  if (line[0] < '0' || line[0] > '9' || line[1] != ',' || strspn(line + 2, ink) != PIXELS) return false;
  *label = line[0] - '0';
  for (int i = 0; i < PIXELS; i++) image[i] = (float)(strchr(ink, line[2 + i]) - ink) / 16;
  return true;
}

/* Reads at least `least` digits, or prints why it could not. */
static inline bool read_digits(const char *folder, const char *name, int least, digit_set *set) {
  char path[MAX_PATH], line[2 * PIXELS];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "r");
  if (!file) {
    perror(path);
    return false;
  }
  bool ok = true;
  for (set->count = 0; ok && set->count < MAX_DIGITS && fgets(line, sizeof line, file); set->count++)
    ok = parse_digit(line, &set->labels[set->count], set->images[set->count]);
  fclose(file);
  if (!ok) fprintf(stderr, "%s: line %d is not a digit\n", path, set->count);
  if (ok && set->count < least) fprintf(stderr, "%s: it has fewer than %d digits\n", path, least);
  return ok && set->count >= least;
}

static inline int most_likely(const float *scores) {
  int best = 0;
  for (int i = 1; i < CLASSES; i++)
    if (scores[i] > scores[best]) best = i;
  return best;
}

#endif
