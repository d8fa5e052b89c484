/* Writes the trace for Perfetto and for Graphviz. No float is ever printed, since a locale's decimal comma
 * would break the file. */
#include "base/whole_file.h"
#include "scheduler/trace.h"

#include <inttypes.h>

/* Microseconds, with a fraction. */
#define TIME "%" PRIu64 ".%03" PRIu64
#define MICROSECONDS(ns) (ns) / 1000, (ns) % 1000

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text) {
  if (text[0] < 0x80) return 1;
  if (text[0] < 0xc2 || text[0] >= 0xf5) return 0;
  const int length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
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
} output;

/* The edges to one event, which follow those of the events before it. */
typedef struct edge_range {
  size_t begin, end;
} edge_range;

static edge_range next_edges(const sn__events *events, size_t event, edge_range before) {
  edge_range range = {before.end, before.end};
  while (range.end < events->edge_count && events->edges[range.end].to == event) range.end++;
  return range;
}

static void write_predecessors(const output *out, edge_range range, bool are_reuses) {
  const char *separator = "";
  fprintf(out->file, "\"%s\":[", are_reuses ? "reuses" : "after");
  for (size_t i = range.begin; i < range.end; i++) {
    const sn__edge *edge = &out->events.edges[i];
    if (edge->is_reuse != are_reuses) continue;
    fprintf(out->file, "%s%" PRIu64, separator, out->events.items[edge->from].job);
    separator = ",";
  }
  fputs("],", out->file);
}

static void write_arguments(const output *out, const sn__slice *event, edge_range edges) {
  FILE *file = out->file;
  fputs("\"args\":{", file);
  write_field(file, "node", event->node);
  if (event->kind == SN__EVENT_SLICE) write_field(file, "shapes", event->shapes);
  if (event->status != SN_OK) {
    write_field(file, "status", sn_status_name((sn_status)event->status));
    write_field(file, "failure", event->failure);
  }
  write_field(file, "scope", event->label);
  if (event->starts) {
    fprintf(file, "\"parent\":%" PRIu64 ",\"width\":%" PRIu32 ",", event->parent, event->width);
    write_predecessors(out, edges, false);
    write_predecessors(out, edges, true);
  }
  fprintf(file, "\"scope_id\":%" PRIu64 ",\"job\":%" PRIu64 ",\"queue_wait_us\":" TIME "}", event->scope,
          event->job, MICROSECONDS(event->queued_ns));
}

static void write_slice(const output *out, const sn__slice *slice, edge_range edges) {
  FILE *file = out->file;
  fputs(",\n{\"ph\":\"X\",", file);
  write_field(file, "name", slice->name);
  write_field(file, "cat", slice->category);
  fprintf(file, "\"pid\":1,\"tid\":%d,\"ts\":" TIME ",\"dur\":" TIME ",", slice->thread,
          MICROSECONDS(slice->start_ns), MICROSECONDS(slice->end_ns - slice->start_ns));
  write_arguments(out, slice, edges);
  fputc('}', file);
  for (int i = 0; i < out->trace->counter_count; i++)
    fprintf(file, ",\n{\"ph\":\"C\",\"name\":\"%s\",\"pid\":1,\"ts\":" TIME ",\"args\":{\"value\":%zu}}",
            out->trace->counters[i].name, MICROSECONDS(slice->end_ns), slice->counters[i]);
}

/* Scopes, waits and the host's spans may overlap in any way, so each has a track of its own. */
static void write_span(const output *out, size_t index, edge_range edges) {
  const sn__slice *span = &out->events.items[index];
  const bool is_scope = span->kind == SN__EVENT_SCOPE;
  const char *label = span->label[0] ? span->label : "scope";
  for (int end = 0; end < 2; end++) {
    const uint64_t time = end ? span->end_ns : span->start_ns;
    fprintf(out->file, ",\n{\"ph\":\"%c\",", end ? 'e' : 'b');
    write_field(out->file, "name", is_scope ? label : span->name);
    write_field(out->file, "cat", is_scope ? "scope" : span->category);
    fprintf(out->file, "\"id\":%" PRIu64 ",\"pid\":1,\"ts\":" TIME, is_scope ? span->scope : index + 1,
            MICROSECONDS(time));
    if (span->kind != SN__EVENT_SPAN && !end) {
      fputc(',', out->file);
      write_arguments(out, span, edges);
    }
    fputc('}', out->file);
  }
}

/* Each end of an arrow must lie inside its slice. */
static void write_flow(const output *out, size_t index) {
  const sn__edge *edge = &out->events.edges[index];
  const sn__slice *from = &out->events.items[edge->from], *to = &out->events.items[edge->to];
  const char *name = edge->is_reuse ? "reuse" : "data";
  if (from->kind != SN__EVENT_SLICE || to->kind != SN__EVENT_SLICE) return;
  for (int end = 0; end < 2; end++) {
    const sn__slice *slice = end ? to : from;
    uint64_t inside = slice->end_ns > slice->start_ns, time = end ? slice->start_ns : slice->end_ns - inside;
    fprintf(out->file,
            ",\n{\"ph\":%s,\"name\":\"%s\",\"cat\":\"%s\",\"id\":%zu,\"pid\":1,\"tid\":%d,\"ts\":" TIME "}",
            end ? "\"f\",\"bp\":\"e\"" : "\"s\"", name, name, index + 1, slice->thread, MICROSECONDS(time));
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

static void write_json(FILE *file, void *context) {
  output *out = context;
  out->file = file;
  fputs(
      "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"name\":\"sennet\"}}",
      file);
  write_thread_names(out);
  edge_range edges = {0};
  for (size_t i = 0; i < out->events.count; i++) {
    const sn__slice *event = &out->events.items[i];
    edges = next_edges(&out->events, i, edges);
    if (event->kind == SN__EVENT_SLICE)
      write_slice(out, event, edges);
    else if (event->kind != SN__EVENT_MORE_USES)
      write_span(out, i, edges);
  }
  for (size_t i = 0; i < out->events.edge_count; i++) write_flow(out, i);
  fprintf(file,
          "\n],\"otherData\":{\"dropped_events\":%" PRIu64 ",\"origin_ns\":%" PRIu64 ",\"threads\":%d}}\n",
          out->events.dropped, out->events.origin_ns, out->trace->threads);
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
static void write_arrow(const output *out, const sn__edge *edge) {
  const sn__slice *from = &out->events.items[edge->from], *to = &out->events.items[edge->to];
  const uint64_t scope = out->group->id;
  if (from->scope != scope && to->scope != scope) return;
  if (from->scope != to->scope) write_node(out->file, from->scope == scope ? to : from, "dashed");
  fprintf(out->file, "  job%" PRIu64 " -> job%" PRIu64 "%s;\n", from->job, to->job,
          edge->is_reuse ? " [style=dotted]" : "");
}

static void write_graph(FILE *file, void *context) {
  output *out = context;
  out->file = file;
  fputs("strict digraph \"", file);
  write_escaped(file, out->group->label);
  fputs("\" {\n  node [shape=box];\n", file);
  for (size_t i = 0; i < out->events.count; i++) {
    const sn__slice *event = &out->events.items[i];
    if (event->job && event->scope == out->group->id) write_node(file, event, "solid");
  }
  for (size_t i = 0; i < out->events.edge_count; i++) write_arrow(out, &out->events.edges[i]);
  fputs("}\n", file);
}

static sn_status save(sn__trace *trace, const sn__group *group, const char *path, sn_error *error) {
  if (!path) return sn__error(error, SN_ERROR_ARGUMENT, "the trace's path is NULL");
  output out = {.trace = trace, .group = group};
  const bool copied = sn__trace_copy(trace, &out.events);
  const int cause = copied ? sn__write_whole_file(path, group ? write_graph : write_json, &out) : 0;
  sn__events_free(&out.events);
  if (!copied) return sn__failure_report(&sn__out_of_memory, error);
  if (cause == 0) return SN_OK;
  return sn__error(error, SN_ERROR_IO, "cannot write %s: %s", path,
                   uv_strerror(uv_translate_sys_error(cause)));
}

sn_status sn__trace_save_json(sn__trace *trace, const char *path, sn_error *error) {
  return save(trace, NULL, path, error);
}

sn_status sn__trace_save_graph(sn__trace *trace, const sn__group *group, const char *path, sn_error *error) {
  return save(trace, group, path, error);
}

static sn_trace_slice public_slice(const sn__slice *event) {
  return (sn_trace_slice){.name = event->name,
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
                          .thread = event->thread,
                          .scope_id = event->scope,
                          .parent = event->parent};
}

sn_status sn__trace_visit(sn__trace *trace, void (*visit)(const sn_trace_slice *slice, void *user),
                          void *user) {
  sn__events events;
  uint64_t *sources =
      sn__trace_copy(trace, &events) ? sn__calloc(trace->heap, events.edge_count, sizeof *sources) : NULL;
  const sn_status status = sources ? SN_OK : SN_ERROR_OUT_OF_MEMORY;
  for (size_t i = 0; sources && i < events.edge_count; i++)
    sources[i] = events.items[events.edges[i].from].job;
  edge_range edges = {0};
  for (size_t i = 0; sources && i < events.count; i++) {
    edges = next_edges(&events, i, edges);
    if (events.items[i].kind != SN__EVENT_SLICE) continue;
    sn_trace_slice slice = public_slice(&events.items[i]);
    slice.predecessor_count = edges.end - edges.begin;
    slice.predecessors = sources + edges.begin;
    visit(&slice, user);
  }
  sn__free(sources);
  sn__events_free(&events);
  return status;
}
