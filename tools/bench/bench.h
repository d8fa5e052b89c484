/* What the benchmarks share. Each prints Markdown: a sentence that names the machine, and then a table. Any
 * failure ends the program with its message. */
#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

#include <sennet/sennet.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Aligned to a cache line, and freed by `free`. */
void *allocate(size_t bytes);

/* The same, holding a fixed pattern of values from -0.5 to 0.5. */
float *patterned_floats(int64_t count);

sn_runtime *create_runtime(const sn_runtime_options *options);
sn_model *load_model(sn_runtime *runtime, const char *path);

/* Waits for the fence and releases it. Cancellation is no failure. */
void await(sn_fence *fence);

/* Ends the scope and waits for it. */
void finish(sn_scope *scope);

/* `start` is from uv_hrtime. */
double ns_since(uint64_t start);

/* These sort the samples. */
double percentile(double *samples, int count, int percent);
double median(double *samples, int count);

/* An m by k matrix times a k by n one. */
typedef struct product_shape {
  int64_t m, k, n;
} product_shape;

/* From a word such as "128x384x1536". */
product_shape parse_product_shape(const char *word);

/* Names the CPU, the runtime's instruction set and threads, and `peer` unless it is NULL. */
void print_machine(sn_runtime *runtime, const char *peer);

/* `titles` are parted by " | ". */
void print_head(const char *titles);

/* A row with the least and the greatest of some shares, which it sorts. */
void print_range(const char *title, double *shares, int count);

#endif
