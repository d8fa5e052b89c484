/* From the words on the command line to a model's inputs.
 *
 * A source is what one input was given. A file is first loaded into its contents, which takes no runtime, so
 * that a job can do it. A feed makes tensors of those, and fills in the rest of each run's inputs. */
#ifndef SENNET_CLI_INPUTS_H
#define SENNET_CLI_INPUTS_H

#include "cli.h"

/* image_file.c and image.c */

typedef struct image {
  unsigned char *rgba; /* for the caller to free */
  int64_t height, width;
  int orientation; /* EXIF's, from 1 to 8, or 0 if the file has none */
} image;

bool is_image(const char *data, size_t size);
bool decode_image(const char *data, size_t size, image *picture, sn_error *error);
sn_tensor *image_for_port(sn_runtime *runtime, const image *picture, const sn_port *port,
                          const arguments *args, sn_error *error);

/* sound_file.c and sound.c */

typedef struct sound {
  float *samples; /* frames x channels, for the caller to free */
  int64_t frames, channels;
} sound;

bool is_sound(const char *data, size_t size);

/* Resamples to `rate`, unless that is 0. */
bool decode_sound(const char *data, size_t size, long rate, sound *wave, sn_error *error);
sn_tensor *sound_for_port(sn_runtime *runtime, const sound *wave, const sn_port *port, sn_error *error);

/* npz.c */

typedef struct npz_member {
  char *name; /* without ".npy" */
  char *data;
  size_t size;
} npz_member;

typedef struct npz {
  npz_member *members; /* the caller frees these, and their names and data */
  size_t count;
} npz;

bool is_zip(const char *data, size_t size);
bool decode_npz(const char *data, size_t size, npz *arrays, sn_error *error);

/* contents.c */

typedef enum file_kind { NPY_FILE, PROTO_FILE, NPZ_FILE, IMAGE_FILE, SOUND_FILE } file_kind;

typedef struct contents {
  const char *path;
  file_kind kind;
  char *data; /* of an array, which needs no decoding */
  size_t size;
  npz arrays;
  image picture;
  sound wave;
} contents;

/* Reads and decodes a file of any kind, and names it in an error. The caller must free the contents, also
 * after a failure. */
bool load_contents(const char *path, const arguments *args, contents *file, sn_error *error);
void free_contents(contents *file);

/* The contents as the port needs them. Of several arrays, it takes the one that has the port's name. */
sn_tensor *contents_for_port(sn_runtime *runtime, const contents *file, const sn_port *port,
                             const arguments *args, sn_error *error);

const npz_member *find_member(const npz *arrays, const char *name);
text member_names(const npz *arrays);

/* literal.c */

/* Whether the word is numbers, such as 16000, 1,2,3 or [[1, 2], [3, 4]], and no file has that name. */
bool is_literal(const char *word);
bool is_lone_number(const char *literal);

/* Whether a word that is no literal starts as a list of numbers, and names no file. */
bool is_mistyped_list(const char *word);

/* `usual` is the shape that the input would get with nothing to go by. A lone number fills it, and a flat
 * list is laid along the port's last open axis. */
sn_tensor *literal_for_port(sn_runtime *runtime, const char *literal, const sn_port *port, sn_shape usual,
                            sn_error *error);

/* sources.c */

typedef struct source {
  const char *literal;
  char **paths;
  size_t path_count;
  bool many; /* each path gets a run of its own, even if a folder or a pattern held only one */
} source;

/* Cuts NAME= off a word, and returns that input's index; or the count of inputs if the word has no name. */
bool split_name(const sn_model *model, const char **word, size_t *index, sn_error *error);

/* Fills in a source for each input, and a last one for the words that name none. */
bool find_sources(const sn_model *model, const arguments *args, source *sources, sn_error *error);
void free_source(source *self);

/* sizes.c */

/* What --dim and --shape say about a model's open sizes. */
typedef struct sizing {
  const sn_model *model;
  word_list dims;
  sn_shape *shapes; /* for each input, with a rank of -1 where --shape gives none; for the caller to free */
} sizing;

bool read_sizes(const sn_model *model, const arguments *args, sizing *self, sn_error *error);

/* An input, with the sizes that the flags give it. The others stay open. */
sn_port stated_port(const sizing *self, size_t index);

/* An input's shape with no size left open. Named sizes also come from the inputs that are `given`, and
 * the others are 1. */
sn_shape usual_shape(const sizing *self, size_t index, tensor_list given);

bool agrees_with_dims(const sizing *self, size_t index, sn_shape shape, sn_error *error);

/* feed.c */

typedef struct feed {
  sn_runtime *runtime;
  const sn_model *model;
  const arguments *args;
  sizing sizes;
  source *sources;
  const source *many; /* the one source whose files get a run each, or NULL */
  tensor_list shared; /* from the files that all runs share */
} feed;

/* The caller must close the feed, also after a failure. */
bool open_feed(sn_runtime *runtime, const sn_model *model, const arguments *args, feed *self,
               sn_error *error);
void close_feed(feed *self);

typedef enum left_out { LEFT_OUT_FAILS, LEFT_OUT_IS_RANDOM } left_out;

/* Makes one run's inputs. `file` is one of the many, or NULL if there are none. */
bool fill_inputs(const feed *self, const contents *file, left_out policy, tensor_list inputs,
                 sn_error *error);

#endif
