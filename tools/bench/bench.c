#include "tools/bench/bench.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <uv.h>

enum { CACHE_LINE = 64, LONGEST_SIDE = 1 << 20 };

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(EXIT_FAILURE);
}

void *allocate(size_t bytes) {
  void *block;
  if (posix_memalign(&block, CACHE_LINE, bytes) != 0) fail("there is no memory for %zu bytes", bytes);
  return block;
}

float *patterned_floats(int64_t count) {
  float *data = allocate((size_t)count * sizeof *data);
  for (int64_t i = 0; i < count; i++) data[i] = (float)(i * 37 % 101) / 101 - 0.5F;
  return data;
}

sn_runtime *create_runtime(const sn_runtime_options *options) {
  sn_error error;
  sn_runtime *runtime = sn_runtime_create(options, &error);
  if (!runtime) fail("%s", error.message);
  return runtime;
}

sn_model *load_model(sn_runtime *runtime, const char *path) {
  sn_error error;
  sn_model *model = sn_model_load(runtime, path, NULL, &error);
  if (!model) fail("%s", error.message);
  return model;
}

void await(sn_fence *fence) {
  const sn_status status = sn_fence_wait(fence, SN_FOREVER);
  if (status != SN_OK && status != SN_CANCELLED) fail("%s", sn_fence_message(fence));
  sn_fence_release(fence);
}

void finish(sn_scope *scope) {
  await(sn_scope_end(scope));
}

double ns_since(uint64_t start) {
  return (double)(uv_hrtime() - start);
}

static int compare_doubles(const void *a, const void *b) {
  const double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double percentile(double *samples, int count, int percent) {
  qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
  return samples[(count * percent + 99) / 100 - 1];
}

double median(double *samples, int count) {
  return percentile(samples, count, 50);
}

product_shape parse_product_shape(const char *word) {
  int64_t sides[3];
  const char *next = word;
  for (int i = 0; i < 3; i++) {
    char *end;
    sides[i] = strtoll(next, &end, 10);
    if (sides[i] < 1 || sides[i] > LONGEST_SIDE || *end != (i < 2 ? 'x' : '\0'))
      fail("\"%s\" is not a shape like 128x384x1536, with sides of 1 to %d", word, LONGEST_SIDE);
    next = end + 1;
  }
  return (product_shape){.m = sides[0], .k = sides[1], .n = sides[2]};
}

/* A virtual machine's name for its CPU is often vague, so the family and the model follow. */
static void print_cpu(void) {
  char line[8192], name[128] = "", family[16] = "", model[16] = "";
  bool has_vnni = false;
  FILE *file = fopen("/proc/cpuinfo", "r");
  while (file && fgets(line, sizeof line, file)) {
    if (sscanf(line, "model name : %127[^\n]", name) == 1) continue;
    if (sscanf(line, "cpu family : %15s", family) == 1) continue;
    if (sscanf(line, "model : %15s", model) == 1) continue;
    if (strstr(line, "vnni")) has_vnni = true;
  }
  if (file) fclose(file);
  struct utsname system;
  if (family[0])
    printf("%s (family %s, model %s, %s)", name, family, model, has_vnni ? "VNNI" : "no VNNI");
  else if (uname(&system) == 0)
    fputs(system.machine, stdout);
}

void print_machine(sn_runtime *runtime, const char *peer) {
  setlinebuf(stdout); /* so that a pipe gets each row as it is measured */
  sn_runtime_stats stats = {.size = sizeof stats};
  sn_runtime_get_stats(runtime, &stats);
  print_cpu();
  printf(", %s, %d thread%s", stats.isa, stats.threads, stats.threads > 1 ? "s" : "");
  if (peer) printf(", beside %s", peer);
  puts(".\n");
}

void print_head(const char *titles) {
  printf("| %s |\n|---|", titles);
  for (const char *letter = titles; *letter; letter++)
    if (*letter == '|') fputs("---|", stdout);
  putchar('\n');
}

void print_range(const char *title, double *shares, int count) {
  qsort(shares, (size_t)count, sizeof *shares, compare_doubles);
  printf("| %s | %.0f%%", title, 100 * shares[0]);
  if (count > 1) printf(" to %.0f%%", 100 * shares[count - 1]);
  puts(" |");
}
