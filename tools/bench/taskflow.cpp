// The chain and the stencil of jobs.c in Taskflow, on 2 workers: submitted while they run, and as a graph
// that is built once. Taskflow knows no buffers, so each job names the jobs before it. It prints
// rows for the table of jobs.c.
//
//   c++ -O2 -std=c++20 -pthread -I TASKFLOW/include taskflow.cpp
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <taskflow/taskflow.hpp>
#include <vector>

enum { BUFFERS = 64, ROUNDS = 9, JOBS = 100000, RECORDED_JOBS = 1000 };

// Calls `add` for each job, with the last jobs to have written its three buffers. Those include every reader
// that it must follow.
template <class Task, class Add> static void build(long count, bool stencil, Add add) {
  std::vector<Task> writers(BUFFERS), before;
  for (long job = 0; job < count; job++) {
    const long at = stencil ? 7 * job % BUFFERS : 0, reach = stencil ? 1 : 0;
    before.clear();
    for (long near = -reach; near <= reach; near++)
      if (const Task &writer = writers[(at + near + BUFFERS) % BUFFERS]; !writer.empty())
        before.push_back(writer);
    writers[at] = add(before);
  }
}

template <class Run> static double median_ns(Run run) {
  std::vector<double> samples;
  for (int round = 0; round < ROUNDS; round++) {
    const auto start = std::chrono::steady_clock::now();
    run();
    samples.push_back(
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(samples.begin(), samples.end());
  return samples[ROUNDS / 2] / double{JOBS};
}

static double submitted_ns(tf::Executor &executor, bool stencil) {
  return median_ns([&] {
    build<tf::AsyncTask>(JOBS, stencil, [&](auto &before) {
      return executor.silent_dependent_async([] {}, before.begin(), before.end());
    });
    executor.wait_for_all();
  });
}

static double built_once_ns(tf::Executor &executor, bool stencil) {
  tf::Taskflow graph;
  build<tf::Task>(RECORDED_JOBS, stencil, [&](auto &before) {
    tf::Task task = graph.emplace([] {});
    for (tf::Task &earlier : before) earlier.precede(task);
    return task;
  });
  return median_ns([&] {
    for (int run = 0; run < JOBS / RECORDED_JOBS; run++) executor.run(graph).wait();
  });
}

int main() {
  tf::Executor executor(2);
  std::printf("| Taskflow %s, submitted while it runs | %.0f | %.0f |\n", tf::version(),
              submitted_ns(executor, false), submitted_ns(executor, true));
  std::printf("| Taskflow, built once | %.0f | %.0f |\n", built_once_ns(executor, false),
              built_once_ns(executor, true));
}
