/* From a run's outputs to standard output and to files. */
#ifndef SENNET_CLI_OUTPUTS_H
#define SENNET_CLI_OUTPUTS_H

#include "files.h"
#include "inputs.h"

/* What the runs of one `sennet run` have in common. */
typedef struct runner {
  sn_runtime *runtime;
  sn_model *model;
  const arguments *args;
  feed feed;
  word_list names; /* of the outputs that are wanted */
  word_list labels;
  char *label_text; /* which the labels point into */
} runner;

/* run.c */

/* Fills in the inputs and submits a run, or returns NULL. */
sn_fence *start_run(const runner *self, const contents *file, tensor_list outputs, sn_error *error);

/* many.c */

bool run_many(const runner *self, sn_error *error);

/* labels.c */

bool read_labels(runner *self, sn_error *error);

/* report.c */

/* Prints one run's outputs, as text or as a line of JSON. `path` is one of many files, or NULL. */
bool report_outputs(const runner *self, const char *path, tensor_list outputs, sn_error *error);
void report_bad_file(const runner *self, const char *path, const sn_error *cause);

/* npz.c */

typedef struct npz_writer npz_writer;

/* Takes over the file, which `finish_npz` closes. The last two set errno when they fail. */
npz_writer *start_npz(FILE *file, sn_error *error);
bool add_to_npz(npz_writer *self, const char *name, const npy_file *array);
bool finish_npz(npz_writer *self);

/* sink.c */

/* Where -o leads: a folder, an archive, or nowhere. */
typedef struct sink {
  const runner *runner;
  staging staging;
  npz_writer *archive;
} sink;

/* The caller must close the sink, also after a failure. That drops whatever was not committed. */
bool open_sink(const runner *owner, sink *self, sn_error *error);
void close_sink(sink *self);

/* `key` tells one of many runs from the others, or is NULL. */
bool add_outputs(sink *self, const char *key, tensor_list outputs, sn_error *error);

/* Makes the outputs appear. A folder takes more afterwards, and an archive does not. */
bool commit_outputs(sink *self, sn_error *error);

#endif
