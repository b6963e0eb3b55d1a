#include "guarded_buffer.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <new>

#include "core/dims.h"

namespace opkiln::test {
namespace {

const int64_t kPageBytes = sysconf(_SC_PAGESIZE);

// Mappings are reused, by size: the system calls would take most of the suite's time.
std::map<size_t, std::vector<std::byte*>> idle_mappings;

std::span<std::byte> TakePages(size_t bytes) {
  std::vector<std::byte*>& idle = idle_mappings[bytes];
  if (idle.empty()) {
    void* mapping =
        mmap(nullptr, bytes + 2 * kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    idle.push_back(static_cast<std::byte*>(mapping) + kPageBytes);
    if (mprotect(idle.back(), bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  }
  const std::span<std::byte> pages(idle.back(), bytes);
  idle.pop_back();
  std::memset(pages.data(), std::to_integer<int>(GuardedBuffer::kUntouched), bytes);
  return pages;
}

bool IsUntouched(const std::byte* begin, const std::byte* end) {
  return begin == end || (*begin == GuardedBuffer::kUntouched &&
                          std::memcmp(begin, begin + 1, end - begin - 1) == 0);
}

}  // namespace

GuardedBuffer::GuardedBuffer(int64_t bytes, Edge edge, int64_t inset)
    : pages_(TakePages(RoundUp(std::max<int64_t>(bytes + inset, 1), kPageBytes))),
      bytes_(pages_.subspan(edge == Edge::kStart ? inset : pages_.size() - bytes - inset, bytes)) {}

GuardedBuffer::GuardedBuffer(const Bytes& contents, Edge edge)
    : GuardedBuffer(std::ssize(contents), edge) {
  std::copy(contents.begin(), contents.end(), data());
}

GuardedBuffer::~GuardedBuffer() {
  EXPECT_TRUE(IsUntouched(pages_.data(), data())) << "a write before the buffer";
  EXPECT_TRUE(IsUntouched(data() + bytes_.size(), pages_.data() + pages_.size()))
      << "a write after the buffer";
  idle_mappings[pages_.size()].push_back(pages_.data());
}

}  // namespace opkiln::test
