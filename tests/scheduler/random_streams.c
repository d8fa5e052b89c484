/* Floods of random tiny jobs from two threads, each checked against a serial model of itself.
 *
 * The threads compete for the one stream, and everything else that they do interrupts it at random points. */
#include "memory/runtime.h"
#include "tests/support/gate.h"

#include <pthread.h>

enum { ROUNDS = 24, JOBS = 3000, CELLS = 16, MOST_USES = SN__BRIEF_OPERANDS + 2 };

typedef struct recipe {
  uint32_t salt;
  size_t count;
  bool fails, has_child;
} recipe;

typedef struct flood {
  uint64_t random;
  uint32_t calm; /* how many jobs there are for each interruption */
  sn_tensor *cells[CELLS];
  uint32_t values[CELLS];
  bool failed[CELLS], scope_fails;
  recipe recipes[JOBS];
  int mismatches;
} flood;

static uint32_t pick(flood *self, uint32_t bound) {
  self->random = self->random * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(self->random >> 33) % bound;
}

/* The first use is written, from the others. */
static void run_recipe(sn_job *job, size_t tile, void *user) {
  const recipe *self = user;
  uint32_t hash = self->salt;
  (void)tile;
  for (size_t i = 1; i < self->count; i++) hash = hash * 31 + *(const uint32_t *)sn_job_data(job, i);
  *(uint32_t *)sn_job_data(job, 0) = hash;
  sn_tensor *result = sn_job_tensor(job, 0);
  if (self->has_child) sn_add(sn_into(sn_job_scope(job), result), result, result);
  if (self->fails) sn_job_fail(job, "on purpose");
}

static void submit_recipe(flood *self, sn_scope *scope, recipe *job) {
  const uint32_t written = pick(self, CELLS);
  *job = (recipe){.salt = pick(self, 1000)};
  job->count = pick(self, 4) ? 2 : 1 + pick(self, MOST_USES);
  job->fails = pick(self, 10 * self->calm) == 0;
  job->has_child = pick(self, self->calm) == 0;
  sn_use uses[MOST_USES] = {{self->cells[written], SN_WRITE}};
  uint32_t hash = job->salt;
  bool fails = job->fails;
  for (size_t i = 1; i < job->count; i++) {
    const uint32_t read = pick(self, CELLS);
    uses[i] = (sn_use){self->cells[read], SN_READ};
    hash = hash * 31 + self->values[read];
    fails |= self->failed[read];
  }
  self->values[written] = job->has_child ? 2 * hash : hash;
  self->scope_fails |= self->failed[written] = fails;
  sn_job_submit(scope, run_recipe, job, uses, job->count, SN_OPTIONS(sn_job_options, .cost_ns = 1));
}

/* A failed cell is then mended, or failure would soon have reached them all. */
static void check_cell(flood *self, sn_scope *scope, uint32_t cell) {
  sn_pin *pin = sn_tensor_pin(self->cells[cell], SN_READ, SN_FOREVER, NULL);
  self->mismatches +=
      self->failed[cell] ? pin != NULL : !pin || *(const uint32_t *)sn_pin_data(pin) != self->values[cell];
  sn_pin_release(pin);
  if (self->failed[cell])
    sn_upload(sn_into(scope, self->cells[cell]), SN_U32, SN_SCALAR, &self->values[cell]);
  self->failed[cell] = false;
}

static void interrupt(flood *self, sn_scope *scope) {
  const uint32_t cell = pick(self, CELLS), way = pick(self, 3);
  if (way == 0) {
    for (uint32_t each = 0; each < CELLS; each++) check_cell(self, scope, (cell + each) % CELLS);
  } else if (way == 1) {
    sn_fence_release(sn_tensor_reuse_fence(self->cells[cell]));
  } else {
    sn_add(sn_into(scope, self->cells[cell]), self->cells[cell], self->cells[cell]);
    self->values[cell] *= 2;
  }
}

static void *run_flood(void *argument) {
  flood *self = argument;
  sn_scope *scope = sn_scope_begin(test_runtime(), NULL);
  for (int i = 0; i < CELLS; i++)
    self->cells[i] = sn_tensor_create(test_runtime(), SN_U32, SN_SCALAR, NULL, NULL, NULL);
  for (recipe *job = self->recipes; job < self->recipes + JOBS; job++) {
    submit_recipe(self, scope, job);
    if (pick(self, self->calm) == 0) interrupt(self, scope);
  }
  for (uint32_t i = 0; i < CELLS; i++) {
    check_cell(self, scope, i);
    sn_tensor_release(self->cells[i]);
  }
  self->mismatches += finish(sn_scope_end(scope)) != (self->scope_fails ? SN_ERROR_JOB : SN_OK);
  return NULL;
}

TEST(random_streams_give_the_results_of_running_them_serially) {
  static flood floods[2];
  for (int round = 0; round < ROUNDS; round++) {
    const bool has_rival = round % 4 == 3;
    test_restart(SN_OPTIONS(sn_runtime_options, .threads = 1 + round % 3,
                            .memory_limit = round % 5 == 4 ? 1 << 20 : 0));
    test_runtime()->pool.stream.is_eager = true;
    for (int i = 0; i < 2; i++)
      floods[i] = (flood){(uint64_t)(2 * round + i), round < ROUNDS / 2 ? 40 : 1000};
    pthread_t rival;
    if (has_rival) ck_assert_int_eq(pthread_create(&rival, NULL, run_flood, &floods[1]), 0);
    run_flood(&floods[0]);
    if (has_rival) pthread_join(rival, NULL);
    ck_assert_msg(floods[0].mismatches + floods[1].mismatches == 0, "round %d", round);
    ck_assert_int_eq(sn_runtime_wait(test_runtime(), SN_FOREVER), SN_OK);
    const sn_runtime_stats stats = current_stats();
    ck_assert(stats.live_bytes == 0 && stats.jobs_finished == stats.jobs_submitted);
  }
}
