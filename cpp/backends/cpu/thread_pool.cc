#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>

#include "backends/cpu/float_mode.h"

namespace opkiln {
namespace {

// Long enough to bridge the Python between two calls; waking a sleeper takes about half of it.
constexpr std::chrono::microseconds kSpinTime{100};
constexpr int kSpinsPerClockRead = 64;
// About 50 us. A worker that takes longer has probably lost its core, perhaps to the caller.
constexpr int kSpinsBeforeYield = 2000;
// A worker that shares its core is preempted every few milliseconds, and the caller would then wait
// as long for its block. So it offers the core itself, between blocks, before that happens.
constexpr std::chrono::microseconds kTurnTime{1000};

constexpr uint64_t kInsideMask = 0xFFFF;
constexpr int kWantedShift = 16;
constexpr int kSerialShift = 32;

void Pause() {
#if defined(__x86_64__)
  asm volatile("pause");
#else
  asm volatile("yield");
#endif
}

// When no core is idle, Linux is content to leave a worker on the caller's, where it adds nothing.
// If there are cores for all the threads, this moves it to any other, and then allows them all
// again, unless someone has set another mask meanwhile.
void LeaveCore(int core, int threads) {
  cpu_set_t allowed;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0 ||
      CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  cpu_set_t current;
  if (sched_setaffinity(0, sizeof(others), &others) == 0 &&
      sched_getaffinity(0, sizeof(current), &current) == 0 && CPU_EQUAL(&current, &others))
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

std::atomic<ThreadPool*> shared_pool{nullptr};

}  // namespace

ThreadPool& ThreadPool::Shared() {
  ThreadPool* pool = shared_pool.load(std::memory_order_acquire);
  if (pool != nullptr) return *pool;

  // A child has none of the threads, and the locks may be held, so it abandons the pool.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; }); });
  auto fresh = std::make_unique<ThreadPool>();
  return shared_pool.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  for (int i = 1; i < thread_count_; ++i) {
    Wake(*threads_[i]);
    threads_[i]->handle.join();
  }
}

bool ThreadPool::TryRun(const Job& job) {
  if (busy_.exchange(true, std::memory_order_acquire)) return false;
  if (thread_count_ < job.threads) StartThreads(job.threads);
  const int threads = std::min({job.threads, thread_count_, Allowed(job)});
  if (threads < 2) {
    busy_.store(false, std::memory_order_release);
    return false;
  }

  for (int i = 0; i < threads; ++i) {
    threads_[i]->next_block.store(job.block_count * i / threads, std::memory_order_relaxed);
    threads_[i]->end_block = job.block_count * (i + 1) / threads;
  }
  const uint64_t serial = (state_.load(std::memory_order_relaxed) >> kSerialShift) + 1;
  const uint64_t wanted = static_cast<uint64_t>(threads) << kWantedShift;
  caller_core_.store(sched_getcpu(), std::memory_order_relaxed);
  job_ = job;
  job_.threads = threads;
  state_.store(serial << kSerialShift | wanted, std::memory_order_release);

  Work(0, Clock::time_point::max());

  uint64_t state = state_.fetch_sub(wanted, std::memory_order_acq_rel);
  for (int spins = 0; (state & kInsideMask) != 0; state = state_.load(std::memory_order_acquire)) {
    if (spins < kSpinsBeforeYield) {
      ++spins;
      Pause();
    } else {
      std::this_thread::yield();
    }
  }
  busy_.store(false, std::memory_order_release);
  return true;
}

void ThreadPool::Run(const Job& job) {
  if (TryRun(job)) return;
  lone_callers_.fetch_add(1, std::memory_order_relaxed);
  for (int64_t block = 0; block < job.block_count; ++block) job.run(job.closure, block);
  lone_callers_.fetch_sub(1, std::memory_order_relaxed);
}

void ThreadPool::StartThreads(int count) {
  // Workers inherit the mask, which leaves signals to the interpreter's threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  try {
    for (; thread_count_ < count; ++thread_count_) {
      Thread& thread = *(threads_[thread_count_] = std::make_unique<Thread>());
      if (thread_count_ == 0) continue;
      thread.handle = std::thread(&ThreadPool::WorkerMain, this, std::ref(thread), thread_count_);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The system allows no more threads. The job runs on those that there are.
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void ThreadPool::WorkerMain(Thread& self, int index) {
  pthread_setname_np(pthread_self(), "opkiln");
  const DefaultFloatMode mode;
  uint64_t last_job = 0;
  int threads = index + 1;  // Of the last job.
  Clock::time_point deadline;
  Clock::time_point turn_end;
  const auto start_turn = [&] {
    LeaveCore(caller_core_.load(std::memory_order_relaxed), threads);
    const Clock::time_point now = Clock::now();
    deadline = now + kSpinTime;
    turn_end = now + kTurnTime;
  };
  start_turn();
  for (unsigned spins = 1; !stopping_; ++spins) {
    if (TryJoin(index, last_job)) {
      threads = job_.threads;
      if (!Work(index, turn_end)) last_job = 0;  // It may join this job again.
      state_.fetch_sub(1, std::memory_order_release);
      const Clock::time_point now = Clock::now();
      deadline = now + kSpinTime;
      if (now < turn_end) continue;
      std::this_thread::yield();
    } else if (spins % kSpinsPerClockRead != 0 || Clock::now() < deadline) {
      Pause();
      continue;
    } else {
      // A job that opens just now may miss this flag. It then runs with one thread fewer.
      std::unique_lock lock(self.mutex);
      self.asleep = true;
      self.wake.wait(lock, [&] { return !self.asleep || stopping_; });
    }
    start_turn();
  }
}

bool ThreadPool::TryJoin(int index, uint64_t& last_job) {
  uint64_t state = state_.load(std::memory_order_relaxed);
  while (state >> kSerialShift != last_job &&
         index < static_cast<uint16_t>(state >> kWantedShift)) {
    if (state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire,
                                     std::memory_order_relaxed)) {
      last_job = state >> kSerialShift;
      return true;
    }
  }
  return false;
}

bool ThreadPool::Work(int index, Clock::time_point turn_end) {
  const Job job = job_;
  // Waking costs a system call, so each thread wakes only its two children in a binary tree.
  for (int child = 2 * index + 1; child < std::min(2 * index + 3, job.threads); ++child) {
    if (threads_[child]->asleep) Wake(*threads_[child]);
  }
  for (int i = 0; i < job.threads; ++i) {
    Thread& owner = *threads_[(index + i) % job.threads];
    while (owner.next_block.load(std::memory_order_relaxed) < owner.end_block) {
      if (index > 0 && index >= Allowed(job)) return true;
      if (index > 0 && Clock::now() >= turn_end) return false;
      const int64_t block = owner.next_block.fetch_add(1, std::memory_order_relaxed);
      if (block < owner.end_block) job.run(job.closure, block);
    }
  }
  return true;
}

void ThreadPool::Wake(Thread& thread) {
  {
    const std::scoped_lock lock(thread.mutex);
    thread.asleep = false;
  }
  thread.wake.notify_one();
}

}  // namespace opkiln
