/* Decodes WAV and FLAC files to floats from -1 to 1. */
#include "inputs.h"

#include <stdlib.h>
#include <string.h>

static bool has_tag(const char *data, size_t size, size_t at, const char *tag) {
  return size >= at + 4 && memcmp(data + at, tag, 4) == 0;
}

bool is_sound(const char *data, size_t size) {
  return has_tag(data, size, 8, "WAVE") || has_tag(data, size, 0, "fLaC");
}

#ifndef HAVE_AUDIO

bool decode_sound(const char *data, size_t size, long rate, sound *wave, sn_error *error) {
  (void)rate;
  (void)wave;
  return fail(error, "it is a %s file, and this sennet was built without libsndfile and libsamplerate",
              has_tag(data, size, 0, "fLaC") ? "FLAC" : "WAV");
}

#else

#include <math.h>
#include <pthread.h>
#include <samplerate.h>
#include <sndfile.h>

static bool make_room(sound *wave, double frames, int64_t channels, sn_error *error) {
  enum { MOST_SAMPLES = 1 << 30 };
  if (frames * (double)channels > MOST_SAMPLES) return fail(error, "it is past the limit of 2^30 samples");
  *wave = (sound){.frames = (int64_t)frames, .channels = channels};
  wave->samples = allocate((size_t)(wave->frames * channels), sizeof(float));
  return true;
}

/* libsndfile takes a cut-off WAV for a short one. A program that writes to a pipe cannot know the length,
 * and claims about 2 GiB or more. */
static bool is_cut_off(const char *data, size_t size) {
  enum { PREFIX = 8, UNKNOWN_LENGTH = 0x7fff0000 };
  uint32_t claimed;
  if (!has_tag(data, size, 0, "RIFF")) return false;
  memcpy(&claimed, data + 4, sizeof claimed);
  /* Some writers count the prefix, and some leave out the byte that pads an odd length. */
  return claimed < UNKNOWN_LENGTH && claimed != size && claimed + PREFIX > size + 1;
}

typedef struct cursor {
  const char *data;
  sf_count_t size, at;
} cursor;

static sf_count_t cursor_size(void *user) {
  return ((cursor *)user)->size;
}

static sf_count_t cursor_tell(void *user) {
  return ((cursor *)user)->at;
}

static sf_count_t cursor_seek(sf_count_t offset, int whence, void *user) {
  cursor *self = user;
  sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self->at : self->size;
  if (offset < -base) return -1;
  self->at = offset < self->size - base ? base + offset : self->size;
  return self->at;
}

static sf_count_t cursor_read(void *to, sf_count_t count, void *user) {
  cursor *self = user;
  if (count > self->size - self->at) count = self->size - self->at;
  memcpy(to, self->data + self->at, (size_t)count);
  self->at += count;
  return count;
}

/* libsndfile keeps the cause of a failure to open in a global, and jobs decode files side by side. */
static SNDFILE *open_sound(cursor *from, SF_INFO *info, sn_error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  SF_VIRTUAL_IO io = {
      .get_filelen = cursor_size, .seek = cursor_seek, .read = cursor_read, .tell = cursor_tell};
  pthread_mutex_lock(&lock);
  SNDFILE *file = sf_open_virtual(&io, SFM_READ, info, from);
  if (!file) fail(error, "the sound cannot be decoded: %s", sf_strerror(NULL));
  pthread_mutex_unlock(&lock);
  return file;
}

static bool resample(sound *wave, int from_rate, long to_rate, sn_error *error) {
  double ratio = (double)to_rate / from_rate;
  sound result = {0};
  if (!make_room(&result, ceil((double)wave->frames * (double)to_rate / from_rate), wave->channels, error))
    return false;
  SRC_DATA work = {.data_in = wave->samples,
                   .input_frames = wave->frames,
                   .data_out = result.samples,
                   .output_frames = result.frames,
                   .src_ratio = ratio};
  int status = src_simple(&work, SRC_SINC_MEDIUM_QUALITY, (int)wave->channels);
  free(wave->samples);
  *wave = result;
  return status == 0 ||
         fail(error, "cannot resample from %d Hz to %ld Hz: %s", from_rate, to_rate, src_strerror(status));
}

bool decode_sound(const char *data, size_t size, long rate, sound *wave, sn_error *error) {
  if (is_cut_off(data, size)) return fail(error, "the sound is truncated");
  cursor from = {.data = data, .size = (sf_count_t)size};
  SF_INFO info = {0};
  SNDFILE *file = open_sound(&from, &info, error);
  if (!file) return false;
  bool read = make_room(wave, (double)info.frames, info.channels, error);
  if (read && sf_readf_float(file, wave->samples, wave->frames) != wave->frames)
    read = fail(error, "the sound is truncated or damaged");
  sf_close(file);
  if (!read) return false;
  if (wave->frames == 0) return fail(error, "the sound has no samples");
  return rate == 0 || rate == info.samplerate || resample(wave, info.samplerate, rate, error);
}

#endif
