/* Draws a timeline with a colour for each scope: when it was in flight, and its jobs on each thread. */
#include "timeline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* In the picture's own units. */
enum {
  WIDTH = 900,
  LEFT = 110,
  MARGIN = 10,
  SCOPE_ROW = 9,
  THREAD_ROW = 34,
  SPAN_ROW = 18,
  GAP = 3,
  FOOT = 44
};

#define THINNEST 0.2

static const char *const colours[] = {"#3b6ea8", "#d9822b", "#3f9b6b", "#c2504f",
                                      "#8463b0", "#8a6d4b", "#cf6fae", "#5a9fb0"};
#define GREY "#c4c4c4" /* for what belongs to none of the scopes */

typedef struct picture {
  FILE *file;
  const timeline *trace;
  scope_list scopes;
  int64_t begin, end;
  const record **threads; /* their names, for those that have a row */
  size_t thread_count;
  int threads_y, waits_y, host_y, foot_y;
} picture;

static double x_of(const picture *self, int64_t time) {
  double share = (double)(earlier(later(time, self->begin), self->end) - self->begin) /
                 (double)(self->end - self->begin);
  return LEFT + share * (WIDTH - LEFT - MARGIN);
}

/* Frees and passing pins are many, and too short to see. */
static bool is_shown(const picture *self, const record *item) {
  if (item->end <= self->begin || item->begin >= self->end) return false;
  return item->scope != RUNTIME_SCOPE || x_of(self, item->end) - x_of(self, item->begin) >= THINNEST;
}

/* The top of a record's row, or -1 if it has none. */
static int y_of(const picture *self, const record *item) {
  if (is_wait(item->kind)) return self->waits_y;
  if (item->kind == HOST_SPAN) return self->host_y;
  for (size_t i = 0; item->kind == JOB && i < self->thread_count; i++)
    if (self->threads[i]->thread == item->thread) return self->threads_y + (int)i * THREAD_ROW;
  return -1;
}

static int height_of(const record *item) {
  return (item->kind == JOB ? THREAD_ROW : SPAN_ROW) - 2 * GAP;
}

static const char *colour_of(const picture *self, const record *item) {
  for (size_t i = 0; i < self->scopes.count; i++)
    if (self->scopes.items[i]->scope == item->scope) return colours[i % (sizeof colours / sizeof colours[0])];
  return GREY;
}

static int by_thread(const void *a, const void *b) {
  return compare_numbers((*(const record *const *)a)->thread, (*(const record *const *)b)->thread);
}

static bool needs_row(const picture *self, const record *name) {
  for (size_t i = 0; i < self->thread_count; i++)
    if (self->threads[i]->thread == name->thread) return false;
  for (size_t i = 0; i < self->trace->record_count; i++) {
    const record *item = &self->trace->records[i];
    if (item->kind == JOB && item->thread == name->thread && is_shown(self, item)) return true;
  }
  return false;
}

static void lay_out(picture *self) {
  bool has_waits = false, has_host_spans = false;
  self->threads = allocate(self->trace->record_count, sizeof(const record *));
  for (size_t i = 0; i < self->trace->record_count; i++) {
    const record *item = &self->trace->records[i];
    if (item->kind == THREAD_NAME && needs_row(self, item)) self->threads[self->thread_count++] = item;
    has_waits |= is_wait(item->kind) && is_shown(self, item);
    has_host_spans |= item->kind == HOST_SPAN && is_shown(self, item);
  }
  qsort((void *)self->threads, self->thread_count, sizeof(const record *), by_thread);
  self->threads_y = 2 * MARGIN + (int)self->scopes.count * SCOPE_ROW;
  self->waits_y = self->threads_y + (int)self->thread_count * THREAD_ROW;
  self->host_y = self->waits_y + (has_waits ? SPAN_ROW : 0);
  self->foot_y = self->host_y + (has_host_spans ? SPAN_ROW : 0);
}

static void put_escaped(FILE *file, const char *string) {
  for (; *string; string++) {
    if (*string == '<' || *string == '>' || *string == '&')
      fprintf(file, "&#%d;", *string);
    else
      fputc((unsigned char)*string < ' ' ? ' ' : *string, file);
  }
}

static void draw_text(const picture *self, double x, int y, const char *anchor, const char *words) {
  fprintf(self->file, "<text x=\"%.0f\" y=\"%d\" text-anchor=\"%s\">", x, y, anchor);
  put_escaped(self->file, words);
  fputs("</text>\n", self->file);
}

/* A hairline parts each bar from the next, and the shortest can still be seen. What failed has a red edge. */
static void draw_bar(const picture *self, const record *item, int y, int height) {
  double x = x_of(self, item->begin);
  fprintf(self->file, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"%s><title>", x, y,
          fmax(x_of(self, item->end) - x - 0.3, THINNEST), height, colour_of(self, item),
          item->status[0] ? " stroke=\"red\"" : "");
  put_escaped(self->file, item->name);
  if (item->status[0]) fputs(", failed: ", self->file);
  put_escaped(self->file, item->failure);
  fputs("</title></rect>\n", self->file);
}

static void draw_labels(const picture *self) {
  enum { TICKS = 4 };
  draw_text(self, MARGIN, self->threads_y / 2 + GAP, "start", "in flight");
  for (size_t i = 0; i < self->thread_count; i++)
    draw_text(self, MARGIN, self->threads_y + (int)i * THREAD_ROW + SPAN_ROW, "start",
              self->threads[i]->name);
  if (self->host_y > self->waits_y) draw_text(self, MARGIN, self->waits_y + MARGIN, "start", "waits");
  if (self->foot_y > self->host_y) draw_text(self, MARGIN, self->host_y + MARGIN, "start", "host's spans");
  for (int tick = 0; tick <= TICKS; tick++) {
    int64_t time = (self->end - self->begin) * tick / TICKS;
    char *words = format_text("%.4g ms", in_ms((double)time));
    const char *anchor = tick == 0 ? "start" : tick == TICKS ? "end" : "middle";
    draw_text(self, x_of(self, self->begin + time), self->foot_y + MARGIN + GAP, anchor, words);
    free(words);
  }
}

/* The line runs through each step's slice that ended last. */
static void draw_path(const picture *self, const record *scope) {
  critical_path path = find_critical_path(self->trace, scope);
  fputs("<polyline fill=\"none\" stroke=\"black\" stroke-width=\"1.2\" points=\"", self->file);
  for (const step *taken = path.steps; path.count > 0 && taken < path.steps + path.count; taken++) {
    const record *last = taken->task->slices;
    for (size_t i = 1; i < taken->task->slice_count; i++)
      if (taken->task->slices[i].end > last->end) last = &taken->task->slices[i];
    if (y_of(self, last) < 0) continue;
    int y = y_of(self, last) + height_of(last) / 2;
    fprintf(self->file, "%.1f,%d %.1f,%d ", x_of(self, taken->begin), y, x_of(self, taken->end), y);
  }
  fputs("\"/>\n", self->file);
  char *words =
      format_text("The line is the critical path of scope %" PRId64 "%s, which took %.4g ms.", scope->scope,
                  self->scopes.count > 1 ? ", the slowest" : "", in_ms((double)(scope->end - scope->begin)));
  draw_text(self, LEFT, self->foot_y + FOOT - MARGIN, "start", words);
  free(words);
  free(path.steps);
}

void draw_timeline(FILE *file, const timeline *trace, scope_list scopes) {
  const record *slowest = scopes.items[0];
  picture self = {
      .file = file, .trace = trace, .scopes = scopes, .begin = slowest->begin, .end = slowest->begin + 1};
  for (size_t i = 0; i < scopes.count; i++) {
    const record *scope = scopes.items[i];
    self.end = later(self.end, scope->end);
    if (scope->end - scope->begin > slowest->end - slowest->begin) slowest = scope;
  }
  lay_out(&self);
  fprintf(file,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" "
          "font-size=\"13\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
          WIDTH, self.foot_y + FOOT);
  for (size_t i = 0; i < scopes.count; i++)
    draw_bar(&self, scopes.items[i], MARGIN + (int)i * SCOPE_ROW, SCOPE_ROW - GAP);
  for (size_t i = 0; i < trace->record_count; i++) {
    const record *item = &trace->records[i];
    if (is_shown(&self, item) && y_of(&self, item) >= 0)
      draw_bar(&self, item, y_of(&self, item), height_of(item));
  }
  draw_labels(&self);
  draw_path(&self, slowest);
  fputs("</svg>\n", file);
  free((void *)self.threads);
}
