/* How many threads a runtime starts, and what happens when it cannot. */
#include "memory/runtime.h"
#include "scheduler/cpus.h"
#include "tests/support/folder.h"
#include "tests/support/gate.h"
#include "tests/support/ledger.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int creations_left = -1, unjoined;

/* These two stand in front of libuv's, for the whole suite. */
int uv_thread_create_ex(uv_thread_t *tid, const uv_thread_options_t *params, uv_thread_cb entry, void *arg) {
  int (*create)(uv_thread_t *, const uv_thread_options_t *, uv_thread_cb, void *);
  *(void **)&create = dlsym(RTLD_NEXT, "uv_thread_create_ex");
  if (creations_left == 0) return UV_EAGAIN;
  creations_left--;
  unjoined++;
  return create(tid, params, entry, arg);
}

int uv_thread_join(uv_thread_t *tid) {
  unjoined--;
  return -pthread_join(*tid, NULL);
}

TEST(a_thread_that_cannot_start_leaves_nothing_behind) {
  ledger books = {0};
  sn_allocator hooks = ledger_hooks(&books);
  for (int allowed = 0; allowed <= 4; allowed++) {
    sn_error error = {0};
    creations_left = allowed;
    sn_runtime *runtime =
        sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 4, .allocator = &hooks), &error);
    ck_assert_int_eq(error.code, allowed < 4 ? SN_ERROR_IO : SN_OK);
    ck_assert(runtime || strstr(error.message, "cannot start worker"));
    sn_runtime_destroy(runtime);
    ck_assert(unjoined == 0 && books.blocks == 0);
  }
  creations_left = -1;
}

TEST(a_workerless_runtime_starts_no_thread) {
  test_restart(SN_OPTIONS(sn_runtime_options, .workerless = true));
  ck_assert_int_eq(unjoined, 0);
}

static bool is_blocked(int number) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  return sigismember(&blocked, number);
}

static void check_signals(sn_job *job, size_t tile, void *user) {
  (void)tile, (void)user;
  if (!is_blocked(SIGINT) || is_blocked(SIGSEGV)) sn_job_fail(job, "the mask is wrong");
}

TEST(workers_leave_signals_to_the_host_but_let_its_crash_handler_see_faults) {
  ck_assert_int_eq(finish(submit_alone(check_signals, NULL, NULL, SN_READ)), SN_OK);
  ck_assert(!is_blocked(SIGINT));
}

TEST(idle_workers_go_to_sleep_and_all_wake_for_work) {
  for (int round = 0; round < 20; round++) {
    gate workers = {0};
    while (sn__crew_count(&test_runtime()->pool.crew).awake > 0) sched_yield();
    hold_workers(&workers);
    ck_assert_int_eq(sn__crew_count(&test_runtime()->pool.crew).awake, current_stats().threads);
    gate_open(&workers);
  }
}

TEST(the_default_thread_count_respects_the_affinity_mask) {
  cpu_set_t before, one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ck_assert(sched_getaffinity(0, sizeof before, &before) == 0 && sched_setaffinity(0, sizeof one, &one) == 0);
  sn_runtime *runtime = sn_runtime_create(NULL, NULL);
  ck_assert_int_eq(unjoined, 1);
  sn_runtime_destroy(runtime);
  sched_setaffinity(0, sizeof before, &before);
}

TEST(the_tightest_cgroup_quota_binds_and_is_rounded_up) {
  static const struct {
    const char *membership;
    int cpus;
  } cases[] = {
      {"0::/\n", 0},
      {"0::/wide\n", 8},
      {"0::/wide/narrow\n", 2},
      {"0::/wide/narrow/free\n", 2},
      {"0::/wide/not/mounted", 8},
      {"0::/damaged\n", 0},
      {"3:memory:/wide\n2:cpu,cpuacct:/job\n", 1},
      {"2:cpuacct,cpu:/job\n", 1},
      {"2:cpuset:/job\n", 0},
      {"2:cpu,cpuacct:/\n", 0},
      {"nonsense\n", 0},
  };
  folder_enter();
  folder_write("mount/cpu.max", "max 100000\n");
  folder_write("mount/wide/cpu.max", "800000 100000\n");
  folder_write("mount/wide/narrow/cpu.max", "150000 100000\n");
  folder_write("mount/wide/narrow/free/cpu.max", "max 100000\n");
  folder_write("mount/damaged/cpu.max", "100000 0\n");
  folder_write("mount/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  folder_write("mount/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  folder_write("mount/cpu,cpuacct/job/cpu.cfs_quota_us", "5000\n");
  folder_write("mount/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  folder_write("mount/cpu/cpu.cfs_quota_us", "300000\n");
  folder_write("mount/cpu/cpu.cfs_period_us", "100000\n");
  folder_write("mount/cpu/inner/cpu.cfs_quota_us", "200000\n");
  folder_write("mount/cpu/inner/cpu.cfs_period_us", "100000\n");
  folder_write("mounts", "1 0 0:1 / mount rw - cgroup2 none rw\n"
                         "2 0 0:2 / mount/cpu,cpuacct rw shared:9 - cgroup none rw,cpuacct,cpu\n");
  ck_assert_int_eq(sn__cgroup_cpus("membership", "mounts"), 0);
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    folder_write("membership", cases[i].membership);
    int cpus = sn__cgroup_cpus("membership", "mounts");
    ck_assert_msg(cpus == cases[i].cpus, "%s gives %d", cases[i].membership, cpus);
  }
  folder_write("mounts", "3 0 0:3 /docker/7f mount/cpu rw - cgroup none rw,cpu\n");
  folder_write("membership", "2:cpu:/docker/7f/inner\n");
  ck_assert_int_eq(sn__cgroup_cpus("membership", "mounts"), 2);
  folder_write("membership", "2:cpu:/outside/the/container\n");
  ck_assert_int_eq(sn__cgroup_cpus("membership", "mounts"), 3);
  folder_leave();
}

TEST(two_threads_of_one_core_count_as_one) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (int cpu = 0; cpu < 4; cpu++) CPU_SET(cpu, &mask);
  folder_enter();
  folder_write("cpus/cpu0/topology/thread_siblings_list", "0,2\n");
  folder_write("cpus/cpu2/topology/thread_siblings_list", "0,2\n");
  folder_write("cpus/cpu1/topology/thread_siblings_list", "1,5\n");
  ck_assert_int_eq(sn__cores_in(&mask, "cpus"), 3);
  folder_leave();
}

static void note_worker(int index, void *seen) {
  gate_touch(&((gate *)seen)[index]);
}

TEST(each_worker_calls_the_hook_once_as_it_starts) {
  gate seen[3] = {0};
  sn_runtime_destroy(
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 3, .on_worker_start = note_worker,
                                   .on_worker_start_user = seen),
                        NULL));
  for (int i = 0; i < 3; i++) ck_assert_int_eq(gate_arrivals(&seen[i]), 1);
}

static bool computes_on_a_new_runtime(bool workerless) {
  sn_runtime *runtime =
      sn_runtime_create(SN_OPTIONS(sn_runtime_options, .threads = 2, .workerless = workerless), NULL);
  sn_scope *scope = sn_scope_begin(runtime, NULL);
  sn_tensor *two = sn_scalar(scope, SN_F32, 2);
  float sum = 0;
  sn_download(scope, sn_add(scope, two, two), &sum, sizeof sum);
  return finish(sn_scope_end(scope)) == SN_OK && sn_runtime_destroy(runtime) == SN_OK && sum == 4;
}

TEST(one_runtime_works_while_another_is_held_up) {
  static gate workers;
  hold_workers(&workers);
  ck_assert(computes_on_a_new_runtime(false));
  gate_open(&workers);
}

/* ThreadSanitizer and qemu both forbid new threads in the child of a process that has several. */
#if defined(__has_feature) && !defined(__SANITIZE_THREAD__)
#if __has_feature(thread_sanitizer)
#define __SANITIZE_THREAD__ 1
#endif
#endif
#if defined(__SANITIZE_THREAD__) || defined(EMULATED)
#define CHILD_IS_WORKERLESS true
#else
#define CHILD_IS_WORKERLESS false
#endif

TEST(a_forked_child_can_make_a_runtime_of_its_own) {
  static gate workers;
  int status;
  hold_workers(&workers);
  pid_t child = fork();
  if (child == 0) _exit(computes_on_a_new_runtime(CHILD_IS_WORKERLESS) ? 0 : 1);
  ck_assert(waitpid(child, &status, 0) == child && status == 0);
  gate_open(&workers);
}
