#pragma once

#include <pthread.h>

#include <mutex>

namespace opkiln {

// Guards every cache of this layer. It is held only to look something up or to put it in: never
// while anything is computed, and never while anything of Python's is released. So a fork can wait
// for it, and the child finds the caches whole. Two threads that miss at once both do the work, and
// the first to finish is kept.
[[nodiscard]] inline std::unique_lock<std::mutex> LockCaches() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

}  // namespace opkiln
