#include "kernels/ops/int8/staging.h"

#include <string.h>

void sn__int8_staging_begin(sn__int8_staging *s, const sn__int8_epilogue *epilogue,
                            const sn__geometry *geometry, const sn__bands *bands,
                            const sn__igemm_kernels *form) {
  s->geometry = geometry;
  s->pixel_stride = epilogue->conv->pixel_stride;
  s->bands = bands;
  s->form = form;
  s->x = epilogue->in[SN__INT8_X];
  s->is_signed = epilogue->x.dtype == SN_I8;
  memset(s->padding, epilogue->x.zero, sizeof s->padding);
}

static void pad(const sn__int8_staging *s, char *to, int64_t count) {
  const int64_t most = sizeof s->padding;
  for (int64_t at = 0; at < count; at += most)
    s->form->stage(to + at * s->form->a_bytes, s->padding, sn__min(most, count - at), s->is_signed);
}

static void stage_axis(const sn__int8_staging *s, const sn__band *band, int i, char *to, const uint8_t *from);

/* Stages `count` places along axis `i`, for the coordinates from `first` on in steps of `step`. */
static void stage_run(const sn__int8_staging *s, const sn__band *band, int i, char *to, const uint8_t *from,
                      int64_t first, int64_t step, int64_t count) {
  const sn__window_axis *axes = s->geometry->axes;
  const sn__window_axis run = {.in = axes[i].in, .out = count, .stride = step, .pad_begin = -first};
  const sn__span inside = sn__window_outputs(&run, 0);
  const int64_t elements = s->bands->axes[i].stride, bytes = elements * s->form->a_bytes;
  int64_t from_stride = s->pixel_stride;
  for (int inner = i + 1; inner < SN_MAX_WINDOW_RANK; inner++) from_stride *= axes[inner].in;
  const int64_t together = step == 1 && from_stride == elements ? inside.end - inside.begin : 1;

  pad(s, to, inside.begin * elements);
  for (int64_t place = inside.begin; place < inside.end; place += i == SN__WIDTH ? together : 1) {
    const uint8_t *source = from + (first + place * step) * from_stride;
    if (i == SN__WIDTH)
      s->form->stage(to + place * bytes, source, together * elements, s->is_signed);
    else
      stage_axis(s, band, i + 1, to + place * bytes, source);
  }
  pad(s, to + inside.end * bytes, (count - inside.end) * elements);
}

static void stage_axis(const sn__int8_staging *s, const sn__band *band, int i, char *to,
                       const uint8_t *from) {
  const sn__window_axis *axis = &s->geometry->axes[i];
  const sn__band_axis *staged = &s->bands->axes[i];
  const int64_t begin = band->begin[i], size = band->size[i];
  if (!staged->by_tap) {
    const int64_t span = (size - 1) * axis->stride + sn__window_extent(axis);
    stage_run(s, band, i, to, from, sn__window_coordinate(axis, begin, 0), 1, span);
    return;
  }
  for (int64_t tap = 0; tap < axis->kernel; tap++)
    stage_run(s, band, i, to + tap * staged->tap_step * staged->stride * s->form->a_bytes, from,
              sn__window_coordinate(axis, begin, tap), axis->stride, size);
}

void sn__int8_stage(const sn__int8_staging *s, const sn__band *band, void *staged) {
  stage_axis(s, band, SN__DEPTH, staged, s->x + band->image * s->geometry->in_pixels * s->pixel_stride);
}

static void add_tap(int32_t *sums, const int32_t *places, const sn__int8_windows *w) {
  for (int64_t row = 0; row < w->rows; row++, sums += w->columns)
    for (int64_t column = 0; column < w->columns; column++)
      sums[column] =
          (int32_t)((uint32_t)sums[column] + (uint32_t)places[row * w->row_step + column * w->column_step]);
}

void sn__int8_sum_windows(int32_t *sums, const int32_t *place_sums, const sn__int8_windows *w) {
  const int64_t *steps = w->tap_steps;
  memset(sums, 0, (size_t)(w->rows * w->columns) * sizeof *sums);
  for (int64_t z = 0; z < w->taps[SN__DEPTH]; z++)
    for (int64_t y = 0; y < w->taps[SN__HEIGHT]; y++)
      for (int64_t x = 0; x < w->taps[SN__WIDTH]; x++)
        add_tap(sums, place_sums + z * steps[SN__DEPTH] + y * steps[SN__HEIGHT] + x * steps[SN__WIDTH], w);
}
