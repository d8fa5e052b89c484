/* Writes the trace for Perfetto and for Graphviz. No float is ever printed, since a locale's decimal comma
 * would break the file. */
#include "scheduler/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Microseconds, with a fraction. */
#define TIME "%" PRIu64 ".%03" PRIu64
#define MICROSECONDS(ns) (ns) / 1000, (ns) % 1000

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text) {
  int length = text[0] < 0x80   ? 1
               : text[0] < 0xc2 ? 0
               : text[0] < 0xe0 ? 2
               : text[0] < 0xf0 ? 3
               : text[0] < 0xf5 ? 4
                                : 0;
  for (int i = 1; i < length; i++)
    if ((text[i] & 0xc0) != 0x80) return 0;
  bool overlong = (text[0] == 0xe0 && text[1] < 0xa0) || (text[0] == 0xf0 && text[1] < 0x90);
  bool out_of_range = (text[0] == 0xed && text[1] >= 0xa0) || (text[0] == 0xf4 && text[1] >= 0x90);
  return overlong || out_of_range ? 0 : length;
}

/* Escapes for JSON and for Graphviz alike. Names come from files, so they may hold any bytes. */
static void write_escaped(FILE *file, const char *name) {
  for (const unsigned char *text = (const unsigned char *)name; *text;) {
    int length = character_length(text);
    if (*text == '"' || *text == '\\') fputc('\\', file);
    if (length == 0 || *text < ' ')
      fputc(length ? ' ' : '?', file);
    else
      fwrite(text, 1, (size_t)length, file);
    text += length ? length : 1;
  }
}

static void write_field(FILE *file, const char *key, const char *value) {
  fprintf(file, "\"%s\":\"", key);
  write_escaped(file, value);
  fputs("\",", file);
}

typedef struct output {
  FILE *file;
  const sn__trace *trace;
  const sn__group *group;
  sn__events events;
  uint64_t edges;
} output;

/* Calls `write` for each data edge whose two slices are still in the ring. */
static void each_edge(output *out, void (*write)(output *, const sn__slice *from, const sn__slice *to)) {
  const sn__slice *to = NULL;
  for (size_t i = 0; i < out->events.count; i++) {
    const sn__slice *event = &out->events.items[i];
    if (event->kind == SN__EVENT_SLICE) to = event;
    for (int k = 0; to && k < SN__SLICE_SOURCES; k++)
      if (event->sources[k] >= out->events.first)
        write(out, &out->events.items[event->sources[k] - out->events.first], to);
  }
}

static void write_slice(const output *out, const sn__slice *slice) {
  FILE *file = out->file;
  fputs(",\n{\"ph\":\"X\",", file);
  write_field(file, "name", slice->name);
  write_field(file, "cat", slice->category);
  fprintf(file, "\"pid\":1,\"tid\":%d,\"ts\":" TIME ",\"dur\":" TIME ",\"args\":{", slice->thread,
          MICROSECONDS(slice->start_ns), MICROSECONDS(slice->end_ns - slice->start_ns));
  write_field(file, "node", slice->node);
  write_field(file, "shapes", slice->shapes);
  write_field(file, "scope", slice->label);
  fprintf(file, "\"scope_id\":%" PRIu64 ",\"job\":%" PRIu64 ",\"queue_wait_us\":" TIME "}}", slice->scope,
          slice->job, MICROSECONDS(slice->queued_ns));
  for (int i = 0; i < out->trace->counter_count; i++)
    fprintf(file, ",\n{\"ph\":\"C\",\"name\":\"%s\",\"pid\":1,\"ts\":" TIME ",\"args\":{\"value\":%zu}}",
            out->trace->counters[i].name, MICROSECONDS(slice->end_ns), slice->counters[i]);
}

static void write_scope(FILE *file, const sn__slice *span) {
  for (int end = 0; end < 2; end++) {
    uint64_t time = end ? span->end_ns : span->start_ns;
    fprintf(file, ",\n{\"ph\":\"%c\",", end ? 'e' : 'b');
    write_field(file, "name", span->label[0] ? span->label : "scope");
    fprintf(file, "\"cat\":\"scope\",\"id\":%" PRIu64 ",\"pid\":1,\"ts\":" TIME "}", span->scope,
            MICROSECONDS(time));
  }
}

/* Each end of an arrow must lie inside its slice. */
static void write_flow(output *out, const sn__slice *from, const sn__slice *to) {
  uint64_t id = ++out->edges;
  for (int end = 0; end < 2; end++) {
    const sn__slice *slice = end ? to : from;
    uint64_t inside = slice->end_ns > slice->start_ns, time = end ? slice->start_ns : slice->end_ns - inside;
    fprintf(out->file,
            ",\n{\"ph\":%s,\"name\":\"data\",\"cat\":\"data\",\"id\":%" PRIu64
            ",\"pid\":1,\"tid\":%d,\"ts\":" TIME "}",
            end ? "\"f\",\"bp\":\"e\"" : "\"s\"", id, slice->thread, MICROSECONDS(time));
  }
}

static void write_thread_names(const output *out) {
  int named[SN__FIRST_HOST_THREAD] = {0}; /* by thread, modulo its length: naming one twice does no harm */
  for (size_t i = 0; i < out->events.count; i++) {
    int thread = out->events.items[i].thread;
    if (thread == 0 || named[thread % SN__FIRST_HOST_THREAD] == thread) continue;
    named[thread % SN__FIRST_HOST_THREAD] = thread;
    bool host = thread >= SN__FIRST_HOST_THREAD;
    fprintf(out->file,
            ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%d,\"args\":{\"name\":\"%s %d\"}}",
            thread, host ? "host" : "worker", host ? thread - SN__FIRST_HOST_THREAD + 1 : thread);
  }
}

static void write_json(output *out) {
  fputs(
      "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"sennet\"}}",
      out->file);
  write_thread_names(out);
  for (size_t i = 0; i < out->events.count; i++) {
    const sn__slice *event = &out->events.items[i];
    if (event->kind == SN__EVENT_SLICE) write_slice(out, event);
    if (event->kind == SN__EVENT_SCOPE) write_scope(out->file, event);
  }
  each_edge(out, write_flow);
  fprintf(out->file, "\n],\"otherData\":{\"dropped_events\":%" PRIu64 "}}\n", out->events.dropped);
}

static void write_node(FILE *file, const sn__slice *slice, const char *style) {
  const char *lines[] = {slice->name, slice->node, slice->shapes};
  fprintf(file, "  job%" PRIu64 " [style=%s, label=\"", slice->job, style);
  for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++) {
    if (i > 0 && lines[i][0]) fputs("\\n", file);
    write_escaped(file, lines[i]);
  }
  fputs("\"];\n", file);
}

/* A neighbour from outside the scope, such as a pack job or a free job, is drawn dashed. */
static void write_arrow(output *out, const sn__slice *from, const sn__slice *to) {
  uint64_t scope = out->group->id;
  if (from->scope != scope && to->scope != scope) return;
  if (from->scope != to->scope) write_node(out->file, from->scope == scope ? to : from, "dashed");
  fprintf(out->file, "  job%" PRIu64 " -> job%" PRIu64 ";\n", from->job, to->job);
}

static void write_graph(output *out) {
  fputs("strict digraph \"", out->file);
  write_escaped(out->file, out->group->label);
  fputs("\" {\n  node [shape=box];\n", out->file);
  for (size_t i = 0; i < out->events.count; i++) {
    const sn__slice *event = &out->events.items[i];
    if (event->kind == SN__EVENT_SLICE && event->scope == out->group->id)
      write_node(out->file, event, "solid");
  }
  each_edge(out, write_arrow);
  fputs("}\n", out->file);
}

/* A regular file is written beside its place and then renamed, so that it appears whole. Anything else is
 * written directly, since renaming would replace the device, pipe or link itself. */
typedef struct destination {
  char target[PATH_MAX];       /* where the path's links end */
  char partial[PATH_MAX + 48]; /* empty when writing directly */
} destination;

static char *last_name(char *path) {
  char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* The descriptor that a link such as /proc/self/fd/1 stands for, or -1. */
static int descriptor_behind(char *link) {
  char *name = last_name(link), *end;
  long number = strtol(name, &end, 10);
  struct stat linked, held;
  if (end == name || *end || number < 0 || number > INT_MAX) return -1;
  if (stat(link, &linked) != 0 || fstat((int)number, &held) != 0) return -1;
  return linked.st_dev == held.st_dev && linked.st_ino == held.st_ino ? (int)number : -1;
}

/* Follows links to their end, where nothing need be yet, or to one of the process's descriptors. */
static bool follow_links(const char *path, char *target, int *descriptor) {
  enum { MOST_LINKS = 40 }; /* as in the kernel */
  char link[PATH_MAX], *name = target;
  for (int depth = 0; depth <= MOST_LINKS; depth++) {
    size_t room = PATH_MAX - (size_t)(name - target);
    if ((size_t)snprintf(name, room, "%s", path) >= room) {
      errno = ENAMETOOLONG;
      return false;
    }
    ssize_t length = readlink(target, link, sizeof link - 1);
    if (length < 0) return true;
    *descriptor = descriptor_behind(target);
    if (*descriptor >= 0) return true;
    link[length] = '\0';
    name = link[0] == '/' ? target : last_name(target);
    path = link;
  }
  errno = ELOOP;
  return false;
}

/* Returns a descriptor, or -1 with errno set. */
static int open_destination(const char *path, destination *to) {
  static _Atomic unsigned saves;
  int descriptor = -1;
  if (!follow_links(path, to->target, &descriptor)) return -1;
  /* Opening /dev/stdout afresh would write over what the process has sent to a file there. */
  if (descriptor >= 0) return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (exists && access(path, W_OK) != 0) return -1;
  snprintf(to->partial, sizeof to->partial, "%.*s.sennet-trace-%ld-%u.part",
           (int)(last_name(to->target) - to->target), to->target, (long)getpid(), saves++);
  descriptor = open(to->partial, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
  if (descriptor < 0) to->partial[0] = '\0';
  if (descriptor >= 0 && exists) fchmod(descriptor, old.st_mode & 0777);
  return descriptor;
}

/* Closes the descriptor, and returns 0 or the cause of a failure. */
static int write_to(int descriptor, output *out, void (*write)(output *)) {
  out->file = fdopen(descriptor, "w");
  if (!out->file) {
    int cause = errno;
    close(descriptor);
    return cause;
  }
  write(out);
  int cause = ferror(out->file) ? errno : 0;
  return fclose(out->file) == 0 ? cause : errno;
}

static sn_status save(sn__trace *trace, output *out, void (*write)(output *), const char *path,
                      sn_error *error) {
  if (!path) return sn__error(error, SN_ERROR_ARGUMENT, "the trace's path is NULL");
  if (!sn__trace_copy(trace, &out->events)) return sn__failure_report(&sn__out_of_memory, error);
  destination to = {.partial = ""};
  int descriptor = open_destination(path, &to);
  int cause = descriptor < 0 ? errno : write_to(descriptor, out, write);
  if (cause == 0 && to.partial[0] && rename(to.partial, to.target) != 0) cause = errno;
  sn__free(out->events.items);
  if (cause == 0) return SN_OK;
  if (to.partial[0]) unlink(to.partial);
  return sn__error(error, SN_ERROR_IO, "cannot write %s: %s", path,
                   uv_strerror(uv_translate_sys_error(cause)));
}

sn_status sn__trace_save_json(sn__trace *trace, const char *path, sn_error *error) {
  return save(trace, &(output){.trace = trace}, write_json, path, error);
}

sn_status sn__trace_save_graph(sn__trace *trace, const sn__group *group, const char *path, sn_error *error) {
  return save(trace, &(output){.trace = trace, .group = group}, write_graph, path, error);
}

sn_status sn__trace_visit(sn__trace *trace, void (*visit)(const sn_trace_slice *slice, void *user),
                          void *user) {
  sn__events events;
  if (!sn__trace_copy(trace, &events)) return SN_ERROR_OUT_OF_MEMORY;
  for (size_t i = 0; i < events.count; i++) {
    const sn__slice *event = &events.items[i];
    if (event->kind != SN__EVENT_SLICE) continue;
    visit(&(sn_trace_slice){.name = event->name,
                            .category = event->category,
                            .node = event->node,
                            .shapes = event->shapes,
                            .scope = event->label,
                            .job = event->job,
                            .start_ns = event->start_ns,
                            .duration_ns = event->end_ns - event->start_ns,
                            .queued_ns = event->queued_ns,
                            .flops = event->flops,
                            .bytes = event->bytes,
                            .thread = event->thread},
          user);
  }
  sn__free(events.items);
  return SN_OK;
}
