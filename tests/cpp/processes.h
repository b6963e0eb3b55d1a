// Running test code on several threads, or in a forked child.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>
#include <vector>

namespace opkiln::test {

#if defined(__SANITIZE_THREAD__)
inline constexpr bool kThreadSanitizer = true;
#else
inline constexpr bool kThreadSanitizer = false;
#endif

// Calls body(index) on `count` new threads, and waits for them.
inline void OnThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::thread(body, i);
  for (std::thread& thread : threads) thread.join();
}

// False also if the child crashes or hangs.
inline bool HoldsInForkedChild(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(condition() ? 0 : 1);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace opkiln::test
