#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <wchar.h>

void print_json_string(const char *string) {
  enum { LAST_CHARACTER = 0x10ffff };
  putchar('"');
  for (const char *end = string + strlen(string); string < end;) {
    wchar_t character = 0;
    size_t left = (size_t)(end - string), length = mbrtowc(&character, string, left, &(mbstate_t){0});
    if (length > left || character > LAST_CHARACTER) {
      fputs("\\ufffd", stdout);
      length = 1;
    } else if (character < ' ') {
      printf("\\u%04x", (unsigned)character);
    } else {
      if (character == '"' || character == '\\') putchar('\\');
      fwrite(string, 1, length, stdout);
    }
    string += length;
  }
  putchar('"');
}

void print_json_float(double value, sn_dtype dtype) {
  if (isnan(value))
    fputs("\"NaN\"", stdout);
  else if (isinf(value))
    fputs(value < 0 ? "\"-Infinity\"" : "\"Infinity\"", stdout);
  else
    printf("%.*g", is_float(dtype) && dtype != SN_F64 ? 9 : 17, value);
}

static void print_name_or_null(const char *name) {
  if (name && name[0])
    print_json_string(name);
  else
    fputs("null", stdout);
}

void print_json_port(const sn_port *port) {
  fputs("\"name\": ", stdout);
  print_json_string(port->name);
  fputs(", \"dtype\": ", stdout);
  print_name_or_null(port->dtype ? sn_dtype_name(port->dtype) : NULL);
  fputs(port->shape.rank < 0 ? ", \"shape\": null" : ", \"shape\": [", stdout);
  for (int axis = 0; axis < port->shape.rank; axis++) {
    if (axis > 0) fputs(", ", stdout);
    if (port->shape.dims[axis] >= 0)
      printf("%" PRId64, port->shape.dims[axis]);
    else
      print_name_or_null(port->dim_names[axis]);
  }
  if (port->shape.rank >= 0) putchar(']');
}
