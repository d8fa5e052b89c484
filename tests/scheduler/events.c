/* Waiting for the world outside: events, scopes that wait for fences, and pins that fail or call back. */
#include "tests/support/folder.h"
#include "tests/support/gate.h"

#include <string.h>

static sn_scope *scope_after(sn_fence *fence, sn_priority priority) {
  sn_scope *scope = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = priority));
  ck_assert_int_eq(sn_scope_after(scope, fence), SN_OK);
  return scope;
}

static sn_scope *scope_after_event(sn_event *event) {
  sn_fence *fence = sn_event_fence(event);
  sn_scope *scope = scope_after(fence, SN_PRIORITY_NORMAL);
  sn_fence_release(fence);
  return scope;
}

static void drive_all(void) {
  ck_assert_int_eq(sn_runtime_drive(test_runtime(), SN_FOREVER), SN_OK);
}

TEST(only_the_jobs_after_the_wait_are_held_up_by_an_event) {
  gate early = {0}, late = {0};
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_event *event = sn_event_create(test_runtime(), NULL, NULL);
  sn_fence *arrived = sn_event_fence(event);
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  submit_job(scope, tile_touches_gate, &early, NULL, SN_READ);
  sn_scope_after(scope, arrived);
  submit_job(scope, tile_touches_gate, &late, NULL, SN_READ);
  sn_fence *done = sn_scope_end(scope);
  drive_all();
  ck_assert(gate_arrivals(&early) == 1 && gate_arrivals(&late) == 0 && sn_fence_poll(arrived) == SN_PENDING);
  sn_event_complete(event);
  ck_assert(finish(arrived) == SN_OK && finish(done) == SN_OK && gate_arrivals(&late) == 1);
}

TEST(a_failed_event_marks_what_waited_for_it_whenever_that_was_submitted) {
  sn_tensor *before = filled(1, 1), *after = filled(1, 1);
  sn_event *event = sn_event_create(test_runtime(), NULL, NULL);
  sn_scope *scope = scope_after_event(event);
  sn_neg(sn_into(scope, before), before);
  sn_event_fail(event, "the disk is gone");
  sn_neg(sn_into(scope, after), after);
  sn_fence *done = sn_scope_end(scope);
  ck_assert_int_eq(sn_fence_wait(done, SN_FOREVER), SN_ERROR_JOB);
  ck_assert_str_eq(sn_fence_message(done), "the disk is gone");
  ck_assert(sn_tensor_status(before, NULL) == SN_ERROR_JOB && sn_tensor_status(after, NULL) == SN_ERROR_JOB);
  sn_fence_release(done);
  sn_tensor_release(before);
  sn_tensor_release(after);
}

TEST(cancelling_a_scope_ends_its_waits_and_leaves_the_events_alone) {
  gate ran = {0};
  sn_event *events[] = {sn_event_create(test_runtime(), NULL, NULL),
                        sn_event_create(test_runtime(), NULL, NULL)};
  sn_fence *second = sn_event_fence(events[1]);
  sn_scope *scope = scope_after_event(events[0]);
  submit_job(scope, tile_touches_gate, &ran, NULL, SN_READ);
  sn_scope_after(scope, second);
  submit_job(scope, tile_touches_gate, &ran, NULL, SN_READ);
  sn_fence *done = sn_scope_end(scope);
  sn_fence_cancel(done);
  ck_assert(finish(done) == SN_CANCELLED && gate_arrivals(&ran) == 0 && sn_fence_poll(second) == SN_PENDING);
  sn_event_complete(events[0]);
  sn_event_complete(events[1]);
  ck_assert_int_eq(finish(second), SN_OK);
}

TEST(the_scope_that_an_urgent_one_waits_for_becomes_as_urgent) {
  gate needed = {0}, other = {0};
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  sn_fence_release(submit_alone(tile_touches_gate, &other, NULL, SN_READ));
  sn_scope *low = sn_scope_begin(test_runtime(), SN_OPTIONS(sn_scope_options, .priority = SN_PRIORITY_LOW));
  submit_job(low, tile_touches_gate, &needed, NULL, SN_READ);
  sn_fence *first = sn_scope_end(low), *second = sn_scope_end(scope_after(first, SN_PRIORITY_HIGH));
  sn_runtime_drive(test_runtime(), 0);
  ck_assert(gate_arrivals(&needed) == 1 && gate_arrivals(&other) == 0);
  ck_assert(finish(first) == SN_OK && finish(second) == SN_OK);
  drive_all();
}

TEST(destroying_the_runtime_cancels_an_event_which_can_still_be_ended) {
  sn_runtime *runtime = sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 1), NULL);
  sn_event *event = sn_event_create(runtime, NULL, NULL);
  sn_fence *fence = sn_event_fence(event);
  sn_scope *stranger = sn_scope_begin(test_runtime(), NULL);
  ck_assert_int_eq(sn_scope_after(stranger, fence), SN_ERROR_ARGUMENT);
  sn_fence_release(sn_scope_end(stranger));
  sn_runtime_destroy(runtime);
  sn_event_complete(event);
  ck_assert_int_eq(finish(fence), SN_CANCELLED);
}

typedef struct grant {
  sn_pin *pin;
  sn_status status;
  gate called;
} grant;

static void note_grant(sn_pin *pin, const sn_error *error, void *user) {
  grant *self = user;
  self->pin = pin;
  self->status = error ? error->code : SN_OK;
  gate_touch(&self->called);
}

TEST(a_pin_by_callback_has_its_turn_in_order) {
  gate writer = {0};
  grant turn = {0};
  sn_tensor *x = filled(1, 2);
  sn_fence *first = submit_alone(tile_passes_gate, &writer, x, SN_READ_WRITE);
  ck_assert_int_eq(sn_tensor_pin_async(x, SN_READ_WRITE, note_grant, &turn, NULL), SN_OK);
  sn_tensor *doubled = sn_add(test_scope(), x, x);
  gate_await(&writer, 1);
  ck_assert_int_eq(gate_arrivals(&turn.called), 0);
  gate_open(&writer);
  gate_await(&turn.called, 1);
  *(float *)sn_pin_data(turn.pin) = 5;
  sn_pin_release(turn.pin);
  ck_assert(element(doubled, 0) == 10 && finish(first) == SN_OK);
  sn_tensor_release(x);
}

TEST(a_write_pin_that_fails_keeps_its_readers_from_the_old_data) {
  grant turn = {0};
  sn_tensor *frame = filled(1, 1);
  sn_pin *pin = sn_tensor_pin(frame, SN_WRITE, 0, NULL);
  sn_tensor *result = sn_neg(test_scope(), frame);
  sn_tensor_pin_async(frame, SN_READ, note_grant, &turn, NULL);
  sn_pin_fail(pin, "short read");
  expect_error(result, SN_ERROR_JOB, "short read");
  gate_await(&turn.called, 1);
  ck_assert(!turn.pin && turn.status == SN_ERROR_JOB);
  sn_tensor_release(frame);
}

static void expect_two_predecessors(const sn_trace_slice *slice, void *seen) {
  if (strcmp(slice->name, "overwrite") != 0) return;
  ck_assert(slice->predecessor_count == 2 && slice->scope_id > 0);
  gate_touch(seen);
}

TEST(the_trace_shows_waits_reuse_and_the_hosts_spans) {
  gate ran = {0};
  sn_tensor *x = filled(1, 1);
  sn_trace_start(test_runtime(), NULL, NULL);
  const uint64_t start = sn_trace_clock();
  ck_assert_uint_le(sn_trace_origin(test_runtime()), start);
  sn_event *event = sn_event_create(test_runtime(), SN_OPTIONS(sn_event_options, .label = "vsync"), NULL);
  sn_pin_release(sn_tensor_pin(x, SN_WRITE, 0, NULL));
  sn_fence_release(submit_alone(tile_touches_gate, &ran, x, SN_READ));
  sn_scope *scope = scope_after_event(event);
  sn_job_submit(scope, tile_touches_gate, &ran, &(sn_use){x, SN_WRITE}, 1,
                SN_OPTIONS(sn_job_options, .name = "overwrite"));
  sn_event_complete(event);
  finish(sn_scope_end(scope));
  sn_trace_span(test_runtime(), "render", start);
  sn_trace_visit(test_runtime(), expect_two_predecessors, &ran);
  ck_assert_int_eq(gate_arrivals(&ran), 3);
  folder_enter();
  sn_trace_save(test_runtime(), "trace.json", NULL);
  static const char *const words[] = {"\"pin\"", "\"vsync\"", "\"name\":\"reuse\"", "\"render\"",
                                      "origin_ns"};
  for (size_t i = 0; i < COUNT_OF(words); i++)
    ck_assert_msg(strstr(folder_read("trace.json"), words[i]), "%s", words[i]);
  folder_leave();
  sn_tensor_release(x);
}
