#include "backends/cpu/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "processes.h"

namespace opkiln::test {
namespace {

using namespace std::chrono_literals;
using BlockBody = std::function<void(int64_t)>;

bool TryBlocks(ThreadPool& pool, int64_t blocks, int threads, const BlockBody& body) {
  const auto run = [](const void* closure, int64_t block) noexcept {
    (*static_cast<const BlockBody*>(closure))(block);
  };
  return pool.TryRun({.run = run, .closure = &body, .block_count = blocks, .threads = threads});
}

// The counts are plain integers, so that ThreadSanitizer checks the hand-over in both directions.
bool RunsEachBlockOnceOrNone(ThreadPool& pool, int64_t blocks, int threads, bool* ran) {
  std::vector<int> counts(blocks);
  *ran = TryBlocks(pool, blocks, threads, [&](int64_t block) { ++counts[block]; });
  return std::ranges::count(counts, *ran ? 1 : 0) == blocks;
}

// Whether some job has `threads` threads inside it at once. One job may miss a worker that is just
// falling asleep, so this tries many. Each thread also calls `visit`.
bool Gathers(ThreadPool& pool, int threads, const std::function<void()>& visit = [] {}) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const auto deadline = std::chrono::steady_clock::now() + 100ms;
    std::atomic<int> arrived = 0;
    std::atomic<bool> late = false;
    const bool ran = TryBlocks(pool, threads, threads, [&](int64_t) {
      visit();
      ++arrived;
      while (arrived < threads && !late) {
        if (std::chrono::steady_clock::now() > deadline) late = true;
        std::this_thread::yield();
      }
    });
    if (ran && !late) return true;
  }
  return false;
}

TEST(ThreadPool, RunsEveryBlockOnce) {
  ThreadPool pool;
  for (int round = 0; round < 50; ++round) {
    for (const int threads : {2, 7, 3}) {
      for (const int64_t blocks : {0, 1, 2, 3, 8, 61, 1000}) {
        bool ran = false;
        ASSERT_TRUE(RunsEachBlockOnceOrNone(pool, blocks, threads, &ran) && ran)
            << blocks << " blocks on " << threads << " threads";
      }
    }
  }
}

// Each of the worker's blocks outlasts its turn, and the caller waits until it has done the rest.
TEST(ThreadPool, AWorkerComesBackToAJobAfterItsTurn) {
  ThreadPool pool;
  constexpr int kBlocks = 6;
  const std::thread::id caller = std::this_thread::get_id();
  int most = 0;
  for (int attempt = 0; attempt < 20 && most < kBlocks - 1; ++attempt) {
    const auto deadline = std::chrono::steady_clock::now() + 1s;
    std::atomic<int> by_worker = 0;
    ASSERT_TRUE(TryBlocks(pool, kBlocks, 2, [&](int64_t) {
      if (std::this_thread::get_id() != caller) {
        std::this_thread::sleep_for(2ms);
        ++by_worker;
        return;
      }
      while (by_worker < kBlocks - 1 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(1ms);
    }));
    most = std::max<int>(most, by_worker);
  }
  EXPECT_GE(most, kBlocks - 1);
}

// The caller keeps moving to the worker's core, which the worker then leaves.
TEST(ThreadPool, AWorkerKeepsItsAffinity) {
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  ThreadPool pool;
  const std::thread::id caller = std::this_thread::get_id();
  int narrowed = 0;
  for (int round = 0; round < 20; ++round) {
    cpu_set_t workers_core{};
    EXPECT_TRUE(Gathers(pool, 2, [&] {
      if (std::this_thread::get_id() == caller) return;
      cpu_set_t own;
      if (sched_getaffinity(0, sizeof(own), &own) != 0 || !CPU_EQUAL(&own, &all)) ++narrowed;
      for (const auto end = std::chrono::steady_clock::now() + 1ms;
           std::chrono::steady_clock::now() < end;) {
        CPU_ZERO(&workers_core);
        CPU_SET(sched_getcpu(), &workers_core);
      }
    }));
    sched_setaffinity(0, sizeof(workers_core), &workers_core);
  }
  ASSERT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
  EXPECT_EQ(narrowed, 0);
}

TEST(ThreadPool, AWorkerGivesWayToACallerThatRunsAlone) {
  ThreadPool pool;
  ASSERT_TRUE(Gathers(pool, 2));
  const auto run = [&](int64_t blocks, const BlockBody& body) {
    pool.Run(
        {.run = [](const void* closure,
                   int64_t block) noexcept { (*static_cast<const BlockBody*>(closure))(block); },
         .closure = &body,
         .block_count = blocks,
         .threads = 2,
         .limit = 2});
  };
  const auto await = [](const std::atomic<bool>& flag) {
    while (!flag) std::this_thread::yield();
  };
  std::atomic<bool> first_started = false;
  std::atomic<bool> second_started = false;
  std::atomic<bool> first_ended = false;
  std::thread second([&] {
    await(first_started);
    run(1, [&](int64_t) {
      second_started = true;
      await(first_ended);
    });
  });
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> by_worker = 0;
  run(50, [&](int64_t) {
    first_started = true;
    await(second_started);
    if (std::this_thread::get_id() != caller) ++by_worker;
    std::this_thread::sleep_for(100us);
  });
  first_ended = true;
  second.join();
  EXPECT_LE(by_worker, 1);  // The one that it had begun.
}

TEST(ThreadPool, WaitsForASlowWorker) {
  ThreadPool pool;
  ASSERT_TRUE(Gathers(pool, 2));
  const std::thread::id caller = std::this_thread::get_id();
  std::vector<int> done(8);
  ASSERT_TRUE(TryBlocks(pool, 8, 2, [&](int64_t block) {
    std::this_thread::sleep_for(std::this_thread::get_id() == caller ? 1ms : 20ms);
    done[block] = 1;
  }));
  EXPECT_EQ(std::ranges::count(done, 1), 8);
}

TEST(ThreadPool, UsesNoMoreThreadsThanAskedFor) {
  ThreadPool pool;
  ASSERT_TRUE(Gathers(pool, 6));
  std::vector<std::thread::id> ids(64);
  ASSERT_TRUE(TryBlocks(pool, 64, 2, [&](int64_t block) {
    ids[block] = std::this_thread::get_id();
    std::this_thread::sleep_for(100us);
  }));
  std::ranges::sort(ids);
  EXPECT_LE(std::unique(ids.begin(), ids.end()) - ids.begin(), 2);
}

TEST(ThreadPool, RunsAllOrNothingForConcurrentCallers) {
  ThreadPool pool;
  std::atomic<int> jobs_run = 0;
  OnThreads(4, [&](int caller) {
    for (int round = 0; round < 500; ++round) {
      bool ran = false;
      ASSERT_TRUE(RunsEachBlockOnceOrNone(pool, 1 + round % 40, 2 + caller, &ran));
      if (ran) ++jobs_run;
    }
  });
  EXPECT_GT(jobs_run, 0);
}

TEST(ThreadPool, RefusesANestedJob) {
  ThreadPool pool;
  EXPECT_TRUE(Gathers(pool, 3, [&] {
    EXPECT_FALSE(TryBlocks(pool, 4, 2, [](int64_t) { ADD_FAILURE() << "a refused job ran"; }));
  }));
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeForTheNextJob) {
  ThreadPool pool;
  ASSERT_TRUE(Gathers(pool, 7));  // Three levels of the tree by which they wake one another.
  const auto is_idle = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(50ms);
    return std::clock() - before < CLOCKS_PER_SEC / 200;
  };
  EXPECT_TRUE(is_idle() || is_idle() || is_idle());
  EXPECT_TRUE(Gathers(pool, 7));
}

TEST(ThreadPool, WorkersInheritNeitherSignalsNorTheRoundingMode) {
  const std::thread::id caller = std::this_thread::get_id();
  const auto interrupts_are_blocked = [] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return sigismember(&mask, SIGINT) == 1;
  };
  const bool blocked_before = interrupts_are_blocked();
  ThreadPool pool;
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(Gathers(pool, 2, [&] {
    if (std::this_thread::get_id() == caller) return;
    const volatile float tiny = 0x1p-30F;
    EXPECT_EQ(1.0F + tiny, 1.0F);
    EXPECT_TRUE(interrupts_are_blocked());
  }));
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(interrupts_are_blocked(), blocked_before);
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
  if (kThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer forbids new threads after such a fork";
  ASSERT_TRUE(Gathers(ThreadPool::Shared(), 3));
  const auto child_gathers = [] {
    return HoldsInForkedChild([] { return Gathers(ThreadPool::Shared(), 3); });
  };
  EXPECT_TRUE(child_gathers());

  // Also when the parent's pool is in the middle of a job.
  const std::thread::id caller = std::this_thread::get_id();
  bool forked = false;
  while (!forked) {
    ASSERT_TRUE(TryBlocks(ThreadPool::Shared(), 8, 3, [&](int64_t) {
      if (std::this_thread::get_id() != caller || forked) return;
      forked = true;
      EXPECT_TRUE(child_gathers());
    }));
  }
  EXPECT_TRUE(Gathers(ThreadPool::Shared(), 3));
}

}  // namespace
}  // namespace opkiln::test
