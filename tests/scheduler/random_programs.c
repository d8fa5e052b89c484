/* Random programs, each checked against a serial model of itself as it is submitted.
 *
 * A round has one runtime and a few threads. Each thread runs a program on variables of its own, and all of
 * them count on two shared tensors. A calm round must match the model exactly. In a stormy one any job may
 * be cancelled or lack memory, but whatever succeeds must still have the model's values. */
#include "kernels/dispatch/op.h"
#include "tests/support/ledger.h"
#include "tests/support/test.h"

#include <pthread.h>
#include <string.h>

enum { ROUNDS = 1000, MOST_PROGRAMS = 3, STEPS = 50, VARIABLES = 4, LENGTH = 8, UNTOUCHED = 0x5a5a5a5a };

/* Unlike ck_assert, this takes no lock when it holds, so it does not order the threads. */
#define REQUIRE(self, condition) \
  ((condition) ? (void)0 : (void)ck_abort_msg("round %d: %s", (self)->round->number, #condition))

typedef struct variable {
  sn_tensor *tensor;
  uint32_t values[LENGTH];
  bool failed;
} variable;

typedef struct range {
  variable *of;
  sn_tensor *tensor;
  int start, count;
} range;

/* What one step left for later: a host job's settings, or something to check when the round is over. */
typedef struct record {
  uint32_t salt;
  int count, tiles;
  bool keeps, fails;
  uint32_t got[LENGTH], want[LENGTH];
  bool is_download;
  sn_fence *fence;
  sn_runtime *runtime;
  int calls, calls_due, children, children_cleaned;
} record;

typedef struct round_setup {
  int number;
  bool stormy, workerless, ends_abruptly;
  sn_runtime *runtime;
  sn_tensor *counters[2];
  const sn_op *triple;
  sn_model *quadruple; /* NULL if the memory limit has no room for it */
} round_setup;

typedef struct program {
  const round_setup *round;
  uint64_t random;
  pthread_t thread;
  variable variables[VARIABLES];
  sn_scope *scope;
  bool scope_fails;
  sn_pin *held;
  sn_event *event; /* that a scope is parked behind */
  uint32_t counted;
  record records[STEPS], *now;
} program;

static int below(uint64_t *state, int bound) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
  return (int)((bits >> 33) % (uint64_t)bound);
}

static int pick(program *self, int bound) {
  return below(&self->random, bound);
}

static int pick_count(program *self) {
  return pick(self, 2) ? LENGTH : 1 + pick(self, LENGTH);
}

/* The tensor is NULL if memory ran out. */
static range pick_range(program *self, int count) {
  variable *of = &self->variables[pick(self, VARIABLES)];
  int start = pick(self, LENGTH - count + 1);
  bool whole = count == LENGTH && pick(self, 2);
  return (range){
      of, whole ? sn_tensor_retain(of->tensor) : sn_tensor_view(of->tensor, start, SN_SHAPE(count), NULL),
      start, count};
}

static uint32_t *values_of(range part) {
  return part.of->values + part.start;
}

static void model_write(program *self, range to, const uint32_t *values, bool fails) {
  memmove(values_of(to), values, (size_t)to.count * sizeof *values);
  to.of->failed = fails || (to.of->failed && to.count < LENGTH);
  self->scope_fails |= fails;
}

static bool is_plausible(const program *self, sn_status status, bool fails) {
  if (status == (fails ? SN_ERROR_JOB : SN_OK)) return true;
  return self->round->stormy &&
         (status == SN_CANCELLED || status == SN_ERROR_OUT_OF_MEMORY || status == SN_ERROR_WOULD_BLOCK);
}

static void mix(const record *job, const uint32_t *from, uint32_t *to, int first, int stride) {
  uint32_t source[LENGTH];
  memcpy(source, from, (size_t)job->count * sizeof *from);
  for (int i = first; i < job->count; i += stride)
    to[i] = source[i] * 31 + job->salt + (job->keeps ? to[i] * 7 : 0);
}

static void run_mix(sn_job *job, size_t tile, void *user) {
  const record *self = user;
  mix(self, sn_job_data(job, 0), sn_job_data(job, 1), (int)tile, self->tiles);
  if (self->fails && tile == self->salt % (uint32_t)self->tiles) sn_job_fail(job, "on purpose");
}

static void count_call(void *user) {
  ((record *)user)->calls++;
}

static void count_child(void *user) {
  ((record *)user)->children_cleaned++;
}

static void count_completion(sn_fence *fence, void *user) {
  if (sn_fence_poll(fence) != SN_PENDING) count_call(user);
}

static void count_release(void *data, void *user) {
  (void)data;
  count_call(user);
}

/* Saves the source, clobbers the destination, and mixes the one into the other, all in children. */
static void run_parent(sn_job *job, size_t tile, void *user) {
  record *self = user;
  sn_scope *scope = sn_job_scope(job);
  sn_tensor *to = sn_job_tensor(job, 1), *saved = sn_copy(scope, sn_job_tensor(job, 0));
  (void)tile;
  if (!self->keeps) sn_copy(sn_into(scope, to), saved);
  sn_job_options options = {sizeof options, .tiles = (size_t)self->tiles, .cleanup = count_child};
  sn_use uses[] = {{saved, SN_READ}, {to, SN_READ_WRITE}};
  self->children = sn_job_submit(scope, run_mix, user, uses, 2, &options) == SN_OK;
}

static void step_host_job(program *self, range from, range to) {
  bool has_children = pick(self, 3) == 0;
  record *job = self->now;
  job->salt = (uint32_t)pick(self, 1 << 30);
  job->count = to.count;
  job->tiles = from.of == to.of && !has_children ? 1 : 1 + pick(self, 5);
  job->keeps = pick(self, 2);
  job->fails = pick(self, 16) == 0;
  sn_use uses[] = {{from.tensor, SN_READ}, {to.tensor, job->keeps ? SN_READ_WRITE : SN_WRITE}};
  sn_job_options options = {sizeof options, .tiles = has_children ? 1 : (size_t)job->tiles,
                            .cost_ns = (uint64_t)pick(self, 2), .cleanup = pick(self, 2) ? count_call : NULL};
  if (sn_job_submit(self->scope, has_children ? run_parent : run_mix, job, uses, 2, &options)) return;
  job->calls_due = options.cleanup != NULL;
  mix(job, values_of(from), values_of(to), 0, 1);
  model_write(self, to, values_of(to), job->fails || from.of->failed || (job->keeps && to.of->failed));
}

static bool pass_through(sn__op *op, sn_scope *scope, sn_tensor *const *inputs, sn_tensor **outputs) {
  (void)op, (void)scope;
  outputs[0] = inputs[0];
  return true;
}

/* A copy: straight, deferred, or by way of a tensor whose shape is pending. */
static void step_copy(program *self, range from, range to) {
  static const sn__op_class late = {.name = "late", .flags = SN__OP_DEFERS, .expand = pass_through};
  sn_scope *into = sn_into(self->scope, to.tensor);
  int way = pick(self, 3);
  sn_tensor *source =
      way ? sn__submit(way == 1 ? into : self->scope, &late, NULL, 0, SN__INPUTS(from.tensor)) : from.tensor;
  if (way == 1 ? source : sn_copy(into, source)) model_write(self, to, values_of(from), from.of->failed);
}

static void step_add_in_place(program *self, range from, range to) {
  uint32_t sums[LENGTH];
  for (int i = 0; i < to.count; i++) sums[i] = values_of(to)[i] + values_of(from)[i];
  if (sn_add(sn_into(self->scope, to.tensor), to.tensor, from.tensor))
    model_write(self, to, sums, from.of->failed || to.of->failed);
}

static void plan_triple(sn_plan *plan, void *user) {
  (void)user;
  sn_plan_output(plan, 0, SN_U32, sn_plan_shape(plan, 0));
  sn_plan_work(plan, sn_shape_count(sn_plan_shape(plan, 0)), 1e5);
}

static void run_triple(const sn_work *work, int64_t begin, int64_t end, void *user) {
  const uint32_t *x = sn_work_input(work, 0);
  uint32_t *y = sn_work_output(work, 0);
  (void)user;
  for (int64_t i = begin; i < end; i++) y[i] = 3 * x[i];
}

/* Triples by the custom op, or quadruples by the recording that all threads share. */
static void step_multiply(program *self, range from, range to) {
  const uint32_t factor = self->round->quadruple && pick(self, 2) ? 4 : 3;
  uint32_t products[LENGTH];
  sn_tensor *product;
  for (int i = 0; i < to.count; i++) products[i] = factor * values_of(from)[i];
  if (factor == 3)
    sn_op_call(self->scope, self->round->triple, &from.tensor, 1, &product, 1, NULL);
  else
    sn_model_run(self->scope, self->round->quadruple, &from.tensor, 1, &product, 1, NULL);
  if (sn_copy(sn_into(self->scope, to.tensor), product)) model_write(self, to, products, from.of->failed);
}

static void step_upload(program *self, range from, range to) {
  uint32_t *values = self->now->want;
  sn_scope *into = sn_into(self->scope, to.tensor);
  sn_tensor_options options = {sizeof options, .release = count_release, .user = self->now};
  bool imports = pick(self, 2);
  (void)from;
  for (int i = 0; i < to.count; i++) values[i] = (uint32_t)pick(self, 1000);
  if (imports ? !sn_import(into, SN_U32, SN_SHAPE(to.count), values, (int64_t[]){sizeof *values}, &options)
              : !sn_upload(into, SN_U32, SN_SHAPE(to.count), values))
    return;
  self->now->calls_due = imports;
  model_write(self, to, values, false);
}

static void step_download(program *self, range from, range to) {
  record *check = self->now;
  (void)to;
  check->got[0] = UNTOUCHED;
  if (sn_download(self->scope, from.tensor, check->got, sizeof check->got)) return;
  check->is_download = true;
  check->count = from.count;
  self->scope_fails |= check->fails = from.of->failed;
  memcpy(check->want, values_of(from), (size_t)from.count * sizeof *check->want);
}

/* Drops a variable's buffer while jobs may still use it, for an op's result or for wrapped memory. */
static void step_replace(program *self, range from, range to) {
  variable next = *from.of;
  if (pick(self, 3)) {
    next.tensor = sn_tensor_retain(sn_copy(self->scope, next.tensor));
    self->scope_fails |= next.tensor && next.failed;
  } else {
    next.tensor =
        sn_tensor_wrap(self->round->runtime, SN_U32, SN_SHAPE(LENGTH),
                       memcpy(self->now->got, next.values, sizeof next.values),
                       SN_OPTIONS(sn_tensor_options, .release = count_release, .user = self->now), NULL);
    next.failed = false;
    self->now->calls_due = next.tensor != NULL;
  }
  if (!next.tensor) return;
  sn_tensor_release(to.of->tensor);
  *to.of = next;
}

static void end_event(program *self) {
  sn_event_complete(self->event);
  self->event = NULL;
}

/* A thread that holds a pin must not wait without limit, since it may be waiting for itself. */
static void step_pin(program *self, range from, range to) {
  sn_access access = (sn_access)(SN_READ + pick(self, 3));
  bool hurried = self->round->stormy && (self->held || pick(self, 2));
  bool fails = access != SN_WRITE && to.of->failed;
  sn_error error;
  (void)from;
  if (!hurried) end_event(self);
  sn_pin *pin =
      sn_tensor_pin(to.tensor, access, hurried ? (uint64_t)pick(self, 3) * 500 : SN_FOREVER, &error);
  REQUIRE(self, (!pin && hurried && error.code == SN_ERROR_TIMEOUT) ||
                    is_plausible(self, pin ? SN_OK : error.code, fails));
  if (!pin) return;
  uint32_t *data = sn_pin_data(pin);
  for (int i = 0; i < to.count; i++) {
    REQUIRE(self, access == SN_WRITE || data[i] == values_of(to)[i]);
    if (access != SN_READ) data[i] = (uint32_t)pick(self, 1000);
  }
  if (access != SN_READ) model_write(self, to, data, false);
  sn_pin_release(self->held);
  self->held = self->round->stormy && pick(self, 2) ? pin : NULL;
  if (!self->held) sn_pin_release(pin);
}

static void expect_fence(program *self, sn_fence *fence, bool fails) {
  self->now->fence = fence;
  self->now->fails = fails;
  self->now->calls_due = sn_fence_on_done(fence, count_completion, self->now) == SN_OK;
}

static void step_snapshot(program *self, range from, range to) {
  sn_fence *both[] = {sn_tensor_read_fence(from.of->tensor), sn_tensor_reuse_fence(to.of->tensor)};
  expect_fence(self, sn_fence_all(both, 2), from.of->failed);
  sn_fence_release(both[0]);
  sn_fence_release(both[1]);
}

static void begin_scope(program *self) {
  sn_priority priority = self->round->stormy ? (sn_priority)(pick(self, 3) - 1) : SN_PRIORITY_NORMAL;
  self->scope = sn_scope_begin(self->round->runtime, SN_OPTIONS(sn_scope_options, .priority = priority));
  self->scope_fails = false;
}

static void step_next_scope(program *self, range from, range to) {
  (void)from, (void)to;
  expect_fence(self, sn_scope_end(self->scope), self->scope_fails);
  if (self->round->stormy && pick(self, 2))
    sn_fence_cancel(self->now[-pick(self, 2) * pick(self, (int)(self->now - self->records) + 1)].fence);
  if (self->round->workerless) sn_runtime_drive(self->round->runtime, (uint64_t)pick(self, 3) * 1000);
  if (self->round->stormy && pick(self, 8) == 0) sn_runtime_trim(self->round->runtime);
  begin_scope(self);
}

/* Parks the rest of the scope, and so whatever needs its results. */
static void step_park(program *self, range from, range to) {
  (void)from, (void)to;
  end_event(self);
  self->event = sn_event_create(self->round->runtime, NULL, NULL);
  if (!self->event) return;
  sn_fence *fence = sn_event_fence(self->event);
  sn_scope_after(self->scope, fence);
  sn_fence_release(fence);
}

static void do_nothing(sn_job *job, size_t tile, void *user) {
  (void)job, (void)tile, (void)user;
}

static void resubmit(sn_fence *fence, void *user) {
  record *chain = user;
  (void)fence;
  chain->calls++;
  if (chain->count-- == 0) return;
  sn_scope *scope = sn_scope_begin(chain->runtime, SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW));
  sn_job_submit(scope, do_nothing, NULL, NULL, 0, NULL);
  sn_fence *next = sn_scope_end(scope);
  chain->calls_due++;
  if (sn_fence_on_done(next, resubmit, chain) != SN_OK) chain->calls_due--;
  sn_fence_release(next);
}

/* No call may be given a runtime that is being destroyed, so such rounds have no chains. */
static void step_chain(program *self, range from, range to) {
  (void)from, (void)to;
  if (self->round->ends_abruptly) return;
  *self->now = (record){.runtime = self->round->runtime, .count = 1 + pick(self, 6), .calls_due = 1};
  resubmit(NULL, self->now);
}

static void run_count(sn_job *job, size_t tile, void *user) {
  (void)tile, (void)user;
  for (size_t i = 0; i < 2; i++) ++*(uint32_t *)sn_job_data(job, i);
}

/* Threads name the two counters in either order, which would form a cycle unless joining is atomic. */
static void step_count(program *self, range from, range to) {
  int first = pick(self, 2);
  sn_tensor *const *counters = self->round->counters;
  sn_use uses[] = {{counters[first], SN_READ_WRITE}, {counters[!first], SN_READ_WRITE}};
  (void)from, (void)to;
  self->counted += sn_job_submit(self->scope, run_count, NULL, uses, 2, NULL) == SN_OK;
}

static void *run_program(void *argument) {
  static void (*const steps[])(program *, range, range) = {
      step_host_job,   step_host_job, step_host_job, step_copy,  step_copy,     step_add_in_place,
      step_upload,     step_download, step_replace,  step_pin,   step_snapshot, step_next_scope,
      step_next_scope, step_count,    step_park,     step_chain, step_multiply};
  program *self = argument;
  begin_scope(self);
  for (self->now = self->records; self->now < self->records + STEPS; self->now++) {
    int count = pick_count(self);
    range from = pick_range(self, count), to = pick_range(self, count);
    if (from.tensor && to.tensor) steps[pick(self, COUNT_OF(steps))](self, from, to);
    sn_tensor_release(from.tensor);
    sn_tensor_release(to.tensor);
    REQUIRE(self, is_plausible(self, sn_scope_status(self->scope, NULL), false));
  }
  end_event(self);
  return NULL;
}

static void expect_values(const program *self, sn_tensor *tensor, const uint32_t *want, int count,
                          bool fails) {
  sn_error error;
  sn_pin *pin = sn_tensor_pin(tensor, SN_READ, SN_FOREVER, &error);
  REQUIRE(self, is_plausible(self, pin ? SN_OK : error.code, fails));
  REQUIRE(self, !pin || memcmp(sn_pin_data(pin), want, (size_t)count * sizeof *want) == 0);
  sn_pin_release(pin);
}

static void end_program(program *self) {
  sn_pin_release(self->held);
  sn_fence *last = sn_scope_end(self->scope);
  REQUIRE(self, is_plausible(self, sn_fence_wait(last, SN_FOREVER), self->scope_fails));
  sn_fence_release(last);
  for (variable *each = self->variables; each < self->variables + VARIABLES; each++) {
    expect_values(self, each->tensor, each->values, LENGTH, each->failed);
    sn_tensor_release(each->tensor);
  }
}

static void check_records(const program *self) {
  for (const record *each = self->records; each < self->records + STEPS; each++) {
    REQUIRE(self, each->calls == each->calls_due && each->children_cleaned == each->children);
    REQUIRE(self, !each->fence || is_plausible(self, sn_fence_poll(each->fence), each->fails));
    sn_fence_release(each->fence);
    if (!each->is_download) continue;
    if (each->got[0] == UNTOUCHED)
      REQUIRE(self, each->fails || self->round->stormy);
    else
      REQUIRE(self,
              !each->fails && memcmp(each->got, each->want, (size_t)each->count * sizeof *each->got) == 0);
  }
}

static sn_runtime *random_runtime(const round_setup *self, uint64_t *random, const sn_allocator *hooks) {
  sn_runtime_options options = {sizeof options, .allocator = hooks, .workerless = self->workerless};
  options.threads = 1 + below(random, 8);
  options.spin_ns = (const uint64_t[]){0, SN_NO_SPIN, SN_NO_SPIN, 3000, 3000}[below(random, 5)];
  if (self->stormy && below(random, 3) == 0)
    options.memory_limit = (below(random, 2) ? 64 : 512) * (size_t)(16 + below(random, 16));
  if (self->stormy && below(random, 4) == 0) options.max_scopes = 2 + (size_t)below(random, 8);
  sn_runtime *runtime = sn_runtime_create(&options, NULL);
  if (below(random, 4) == 0) sn_trace_start(runtime, SN_OPTIONS(sn_trace_options, .capacity = 16), NULL);
  return runtime;
}

static sn_tensor *zeros(const round_setup *self, int count) {
  return sn_tensor_create(self->runtime, SN_U32, SN_SHAPE(count), NULL, NULL, NULL);
}

static void record_quadruple(round_setup *self) {
  self->triple = sn_op_register(
      self->runtime, SN_OPTIONS(sn_op_class, .name = "triple", .plan = plan_triple, .run = run_triple), NULL);
  sn_scope *s = sn_recording_begin(self->runtime, NULL);
  sn_tensor *x = sn_recording_input(s, "x", SN_U32, SN_SHAPE(-1)), *tripled;
  sn_op_call(s, self->triple, &x, 1, &tripled, 1, NULL);
  sn_recording_output(s, "y", sn_add(s, tripled, x));
  self->quadruple = sn_recording_end(s, NULL);
  ck_assert(self->triple && (self->quadruple || self->stormy));
}

static void play_round(int number, bool stormy) {
  static program programs[MOST_PROGRAMS];
  uint64_t random = (uint64_t)number << 32;
  ledger books = {0};
  sn_allocator hooks = ledger_hooks(&books);
  round_setup self = {number, stormy, .workerless = below(&random, 5) == 0};
  self.ends_abruptly = stormy && below(&random, 2);
  self.runtime = random_runtime(&self, &random, &hooks);
  record_quadruple(&self);
  for (int i = 0; i < 2; i++) self.counters[i] = zeros(&self, 1);
  program *end = programs + 1 + below(&random, MOST_PROGRAMS);
  for (program *each = programs; each < end; each++) {
    *each = (program){&self, (uint64_t)below(&random, INT32_MAX)};
    for (int i = 0; i < VARIABLES; i++) each->variables[i].tensor = zeros(&self, LENGTH);
  }
  if (stormy && below(&random, 4) == 0) books.refuse_every = 5 + below(&random, 40);

  uint32_t counted = 0;
  for (program *each = programs + 1; each < end; each++)
    REQUIRE(each, pthread_create(&each->thread, NULL, run_program, each) == 0);
  run_program(programs);
  for (program *each = programs + 1; each < end; each++) pthread_join(each->thread, NULL);
  sn_model_release(self.quadruple);
  if (self.ends_abruptly) sn_runtime_destroy(self.runtime);
  for (program *each = programs; each < end; each++) {
    end_program(each);
    counted += each->counted;
  }
  for (int i = 0; i < 2; i++) {
    expect_values(programs, self.counters[i], &counted, 1, false);
    sn_tensor_release(self.counters[i]);
  }
  if (!self.ends_abruptly) {
    sn_runtime_stats stats = {sizeof stats};
    sn_runtime_wait(self.runtime, SN_FOREVER);
    sn_runtime_get_stats(self.runtime, &stats);
    REQUIRE(programs, stats.live_bytes == 0 && stats.jobs_finished == stats.jobs_submitted);
    REQUIRE(programs, stats.unfinished_scopes == 0 && stats.started_scopes == 0);
    sn_runtime_destroy(self.runtime);
  }
  for (program *each = programs; each < end; each++) check_records(each);
  REQUIRE(programs, books.blocks == 0);
}

TEST(random_programs_give_the_results_of_running_them_serially) {
  for (int number = 0; number < ROUNDS; number++) play_round(number, false);
}

TEST(cancellation_limits_and_destruction_lose_no_completion_and_leak_nothing) {
  for (int number = 0; number < ROUNDS; number++) play_round(number, true);
}
