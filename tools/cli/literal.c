/* Inputs that are typed on the command line: a number, numbers between commas or spaces, or nested lists. */
#include "inputs.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPACES " \t\r\n"
#define OPENERS "[("
#define CLOSERS "])"
#define PUNCTUATION SPACES OPENERS CLOSERS ","

static bool spells(const char *word, size_t length, const char *name) {
  return length == strlen(name) && strncasecmp(word, name, length) == 0;
}

/* Numbers are read as long double, which holds every 64-bit integer exactly. */
static bool read_number(const char **at, long double *value) {
  const char *word = *at;
  size_t length = strcspn(word, PUNCTUATION);
  *at += length;
  if (spells(word, length, "true") || spells(word, length, "false")) {
    *value = spells(word, length, "true");
    return true;
  }
  char *end;
  *value = strtold(word, &end);
  return length > 0 && end == *at;
}

bool is_literal(const char *word) {
  if (!word[strspn(word, SPACES)] || access(word, F_OK) == 0) return false;
  for (word += strspn(word, PUNCTUATION); *word; word += strspn(word, PUNCTUATION))
    if (!read_number(&word, &(long double){0})) return false;
  return true;
}

bool is_mistyped_list(const char *word) {
  const char *at = word + strspn(word, PUNCTUATION);
  return read_number(&at, &(long double){0}) && *at == ',' && access(word, F_OK) != 0;
}

bool is_lone_number(const char *literal) {
  literal += strspn(literal, SPACES);
  literal += strcspn(literal, PUNCTUATION);
  return !literal[strspn(literal, SPACES)];
}

typedef struct numbers {
  long double *values;
  int64_t count;
  sn_shape shape; /* a size is -1 until the first list of that depth has ended */
  int depth;      /* at which the numbers lie, or -1 before the first */
} numbers;

static bool is_one_of(char character, const char *set) {
  return character && strchr(set, character);
}

static bool read_items(const char **at, int depth, numbers *all);

static bool read_item(const char **at, int depth, numbers *all) {
  if (!is_one_of(**at, OPENERS)) {
    if (all->depth < 0) all->depth = depth;
    return all->depth == depth && read_number(at, &all->values[all->count++]);
  }
  ++*at;
  if (!read_items(at, depth + 1, all) || !is_one_of(**at, CLOSERS)) return false;
  ++*at;
  return true;
}

/* Reads one list up to its closing bracket. It must be as long as the others of its depth. */
static bool read_items(const char **at, int depth, numbers *all) {
  if (depth == SN_MAX_RANK) return false;
  if (depth == all->shape.rank) all->shape.dims[all->shape.rank++] = -1;
  int64_t length = 0;
  for (*at += strspn(*at, SPACES); **at && !is_one_of(**at, CLOSERS); length++) {
    if (!read_item(at, depth, all)) return false;
    *at += strspn(*at, SPACES);
    if (**at == ',') *at += 1 + strspn(*at + 1, SPACES);
  }
  if (all->shape.dims[depth] < 0) all->shape.dims[depth] = length;
  return all->shape.dims[depth] == length;
}

/* The outermost brackets are optional. */
static bool read_list(const char *at, numbers *all) {
  *all = (numbers){.values = allocate(strlen(at) + 1, sizeof *all->values), .depth = -1};
  at += strspn(at, SPACES);
  bool read = is_one_of(*at, OPENERS) ? read_item(&at, -1, all) : read_items(&at, 0, all);
  return read && !at[strspn(at, SPACES)] && (all->depth < 0 || all->depth == all->shape.rank - 1);
}

/* The shape in which the port takes a flat list. */
static sn_shape lay_out(int64_t count, const sn_port *port, sn_shape usual) {
  int open = port->shape.rank - 1;
  while (open >= 0 && port->shape.dims[open] >= 0) open--;
  if (open < 0) return usual;
  usual.dims[open] = 1;
  int64_t others = sn_shape_count(usual);
  if (others > 0) usual.dims[open] = count / others;
  return usual;
}

/* Numbers reach their type through f64, except for the 64-bit integers, which that would round. */
static sn_dtype carrier_of(sn_dtype dtype) {
  return dtype == SN_I64 || dtype == SN_U64 ? dtype : SN_F64;
}

static bool can_carry(sn_dtype carrier, long double value) {
  if (carrier == SN_F64) return !isfinite(value) || fabsl(value) <= DBL_MAX;
  if (value != truncl(value)) return false;
  return carrier == SN_I64 ? value >= INT64_MIN && value <= INT64_MAX : value >= 0 && value <= UINT64_MAX;
}

static bool check_range(const numbers *all, const sn_port *port, sn_error *error) {
  for (int64_t i = 0; i < all->count; i++)
    if (!can_carry(carrier_of(port->dtype), all->values[i]))
      return fail(error, "input \"%s\" is %s, which cannot hold %.19Lg", port->name,
                  sn_dtype_name(port->dtype), all->values[i]);
  return true;
}

/* A lone number is repeated. */
static sn_tensor *make_tensor(sn_runtime *runtime, const numbers *all, sn_dtype dtype, sn_shape shape,
                              sn_error *error) {
  sn_tensor *tensor = sn_tensor_create(runtime, dtype, shape, NULL, NULL, error);
  sn_pin *pin = tensor ? sn_tensor_pin(tensor, SN_WRITE, SN_FOREVER, error) : NULL;
  if (!pin) {
    sn_tensor_release(tensor);
    return NULL;
  }
  void *elements = sn_pin_data(pin);
  for (int64_t i = 0, count = sn_shape_count(shape); i < count; i++) {
    long double value = all->values[all->count == 1 ? 0 : i];
    if (dtype == SN_F64) ((double *)elements)[i] = (double)value;
    if (dtype == SN_I64) ((int64_t *)elements)[i] = (int64_t)value;
    if (dtype == SN_U64) ((uint64_t *)elements)[i] = (uint64_t)value;
  }
  sn_pin_release(pin);
  return tensor;
}

static bool find_shape(const char *literal, const numbers *all, const sn_port *port, sn_shape *shape,
                       sn_error *error) {
  if (is_lone_number(literal)) {
    if (shape->rank < 0) *shape = SN_SCALAR;
    return true;
  }
  *shape = all->shape.rank == 1 && shape->rank >= 0 ? lay_out(all->count, port, *shape) : all->shape;
  return sn_shape_count(*shape) == all->count ||
         fail(error, "input \"%s\" is %s, which %lld numbers do not fit", port->name,
              describe_port(port).text, (long long)all->count);
}

sn_tensor *literal_for_port(sn_runtime *runtime, const char *literal, const sn_port *port, sn_shape usual,
                            sn_error *error) {
  numbers all;
  sn_tensor *tensor = NULL;
  if (!read_list(literal, &all)) {
    fail(error, "input \"%s\": its lists are uneven, or a bracket or a comma is out of place", port->name);
  } else if (check_range(&all, port, error) && find_shape(literal, &all, port, &usual, error)) {
    tensor = make_tensor(runtime, &all, carrier_of(port->dtype), usual, error);
  }
  free(all.values);
  return convert_for_port(runtime, tensor, port, error);
}
