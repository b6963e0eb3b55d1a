#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

namespace opkiln {

// Runs the blocks of one job at a time on the caller and on workers that start on first need.
//
// The caller waits only for workers that have joined the job, so one that is asleep or has lost
// its core does not delay a call. Each thread starts on its own share of the blocks, which keeps
// the same data in the same core's cache from call to call, and then takes from the others'.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  struct Job {
    void (*run)(const void* closure, int64_t block) noexcept;
    const void* closure;
    int64_t block_count;
    int threads;              // Including the caller.
    int limit = kMaxThreads;  // On those and the callers that the pool has turned away, together.
  };

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // The process's pool. It is never destroyed, and a forked child gets a new one.
  static ThreadPool& Shared();

  // Returns false, having run nothing, if the pool is busy or has no thread to spare.
  bool TryRun(const Job& job);
  // Runs it on the caller alone if the pool is busy. A worker then gives way, so that callers from
  // another library's threads do not oversubscribe the cores.
  void Run(const Job& job);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kCacheLine = 64;

  // Thread 0 is the caller.
  struct Thread {
    alignas(kCacheLine) std::atomic<int64_t> next_block{0};
    int64_t end_block = 0;
    alignas(kCacheLine) std::atomic<bool> asleep{false};
    std::mutex mutex;
    std::condition_variable wake;
    std::thread handle;
  };

  void StartThreads(int count);
  void WorkerMain(Thread& self, int index);
  bool TryJoin(int index, uint64_t& last_job);
  // Returns false if it left some blocks because its turn was over.
  bool Work(int index, Clock::time_point turn_end);
  int Allowed(const Job& job) const {
    return job.limit - lone_callers_.load(std::memory_order_relaxed);
  }
  static void Wake(Thread& thread);

  // Bits 0-15: workers inside the job. 16-31: the threads it wants; zero once it is closed.
  // 32-63: its serial number. The job and the shares change only while no worker is inside.
  alignas(kCacheLine) std::atomic<uint64_t> state_{0};
  Job job_{};
  std::atomic<int> caller_core_{-1};
  std::atomic<bool> stopping_{false};

  alignas(kCacheLine) std::atomic<int> lone_callers_{0};
  alignas(kCacheLine) std::atomic<bool> busy_{false};
  int thread_count_ = 0;
  alignas(kCacheLine) std::unique_ptr<Thread> threads_[kMaxThreads];
};

}  // namespace opkiln
