/* Reads the Chrome trace JSON that Sennet writes. It parses one event at a time, since the tree of a whole
 * trace would take gigabytes. */
#include "files.h"
#include "timeline.h"

#ifndef HAVE_TRACES

bool read_records(const char *path, timeline *self, sn_error *error) {
  *self = (timeline){0};
  return fail(error, "cannot read %s: this sennet was built without cJSON", path);
}

#else

#include <cJSON.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *string_at(const cJSON *object, const char *key) {
  const char *string = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
  return string ? string : "";
}

/* What is no number, or lies outside the integers that a double holds, is 0. */
static int64_t scaled(const cJSON *item, double scale) {
  double value = cJSON_IsNumber(item) ? item->valuedouble * scale : 0;
  return value >= 0 && value <= 0x1p53 ? llround(value) : 0;
}

static int64_t number_at(const cJSON *object, const char *key) {
  return scaled(cJSON_GetObjectItemCaseSensitive(object, key), 1);
}

/* The file has microseconds. */
static int64_t time_at(const cJSON *object, const char *key) {
  return scaled(cJSON_GetObjectItemCaseSensitive(object, key), 1e3);
}

static void add_jobs(record *to, const cJSON *list) {
  for (const cJSON *item = list ? list->child : NULL; item; item = item->next) {
    to->after = grow(to->after, to->after_count, sizeof *to->after);
    to->after[to->after_count++] = scaled(item, 1);
  }
}

static void add_record(timeline *self, event_kind kind, const cJSON *event) {
  const cJSON *args = cJSON_GetObjectItemCaseSensitive(event, "args");
  record added = {.kind = kind,
                  .thread = (int)earlier(number_at(event, "tid"), INT32_MAX),
                  .name = format_text("%s", string_at(kind == THREAD_NAME ? args : event, "name")),
                  .node = format_text("%s", string_at(args, "node")),
                  .status = format_text("%s", string_at(args, "status")),
                  .failure = format_text("%s", string_at(args, "failure")),
                  .begin = time_at(event, "ts"),
                  .end = kind == JOB ? time_at(event, "ts") + time_at(event, "dur") : -1,
                  .queued = time_at(args, "queue_wait_us"),
                  .id = number_at(event, "id"),
                  .job = number_at(args, "job"),
                  .parent = number_at(args, "parent"),
                  .scope = kind == SCOPE ? number_at(event, "id") : number_at(args, "scope_id"),
                  .width = number_at(args, "width")};
  add_jobs(&added, cJSON_GetObjectItemCaseSensitive(args, "after"));
  add_jobs(&added, cJSON_GetObjectItemCaseSensitive(args, "reuses"));
  self->records = grow(self->records, self->record_count, sizeof *self->records);
  self->records[self->record_count++] = added;
}

static event_kind kind_of_span(const cJSON *event) {
  const char *category = string_at(event, "cat"), *name = string_at(event, "name");
  if (strcmp(category, "scope") == 0) return SCOPE;
  if (strcmp(category, "skipped") == 0) return SKIPPED_JOB;
  if (strcmp(category, "wait") != 0) return HOST_SPAN;
  if (strcmp(name, "pin") == 0) return PIN;
  return strcmp(name, "event") == 0 ? EVENT : FENCE;
}

/* A span's end follows its beginning at once, unless another tool has sorted the file. */
static void close_span(timeline *self, const cJSON *event) {
  event_kind kind = kind_of_span(event);
  int64_t id = number_at(event, "id");
  for (size_t i = self->record_count; i-- > 0;) {
    record *span = &self->records[i];
    if (span->kind != kind || span->id != id || span->end >= 0) continue;
    span->end = later(span->begin, time_at(event, "ts"));
    return;
  }
}

static void take_event(timeline *self, const cJSON *event) {
  switch (string_at(event, "ph")[0]) {
  case 'X': add_record(self, JOB, event); break;
  case 'b': add_record(self, kind_of_span(event), event); break;
  case 'e': close_span(self, event); break;
  case 'M':
    if (strcmp(string_at(event, "name"), "thread_name") == 0) add_record(self, THREAD_NAME, event);
    break;
  default: break;
  }
}

typedef struct reader {
  const char *start, *at, *end;
  progress counter;
} reader;

static bool take_mark(reader *from, char mark) {
  from->at += strspn(from->at, " \t\r\n");
  if (*from->at != mark) return false;
  from->at++;
  return true;
}

static cJSON *take_value(reader *from) {
  return cJSON_ParseWithLengthOpts(from->at, (size_t)(from->end - from->at), &from->at, false);
}

static bool take_events(reader *from, timeline *self) {
  enum { MEGABYTE = 1 << 20 };
  if (!take_mark(from, '[')) return false;
  if (take_mark(from, ']')) return true;
  do {
    cJSON *event = take_value(from);
    if (!event) return false;
    take_event(self, event);
    cJSON_Delete(event);
    show_progress(&from->counter, (size_t)(from->at - from->start) / MEGABYTE,
                  (size_t)(from->end - from->start) / MEGABYTE);
  } while (take_mark(from, ','));
  return take_mark(from, ']');
}

static bool take_member(reader *from, const char *key, timeline *self) {
  if (strcmp(key, "traceEvents") == 0) return take_events(from, self);
  cJSON *value = take_value(from);
  if (!value) return false;
  if (strcmp(key, "otherData") == 0) {
    self->threads = number_at(value, "threads");
    self->dropped = number_at(value, "dropped_events");
  }
  cJSON_Delete(value);
  return true;
}

static bool take_trace(reader *from, timeline *self) {
  if (!take_mark(from, '{')) return false;
  do {
    cJSON *key = take_value(from);
    bool taken = cJSON_IsString(key) && take_mark(from, ':') && take_member(from, key->valuestring, self);
    cJSON_Delete(key);
    if (!taken) return false;
  } while (take_mark(from, ','));
  return take_mark(from, '}');
}

bool read_records(const char *path, timeline *self, sn_error *error) {
  *self = (timeline){0};
  size_t size;
  char *data = read_file(path, &size, error);
  if (!data) return false;
  reader from = {.start = data, .at = data, .end = data + size, .counter = start_progress(true)};
  bool read = take_trace(&from, self) ||
              fail(error, "%s is truncated or is not a trace: see byte %td", path, from.at - from.start);
  hide_progress(&from.counter);
  free(data);
  if (read && self->threads == 0)
    return fail(error,
                "%s does not say how its jobs depend on each other; record it with this version of Sennet",
                path);
  return read;
}

#endif
