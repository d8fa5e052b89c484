#include "cli.h"

#include <time.h>
#include <unistd.h>

double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

progress start_progress(bool wanted) {
  return (progress){.enabled = wanted && isatty(STDERR_FILENO)};
}

void show_progress(progress *self, size_t done, size_t total) {
  if (!self->enabled || (self->visible && now_ms() < self->due_ms)) return;
  fprintf(stderr, "\r%zu of %zu", done, total);
  self->visible = true;
  self->due_ms = now_ms() + PROGRESS_MS;
}

void hide_progress(progress *self) {
  if (self->visible) fputs("\r\033[K", stderr);
  self->visible = false;
}
