// Memory that catches a kernel which strays outside it, with or without a sanitizer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace opkiln::test {

using Bytes = std::vector<std::byte>;

// Which end of a buffer touches an inaccessible page. Only one can, so run each test with both.
enum class Edge : uint8_t { kStart, kEnd };
inline constexpr Edge kEdges[] = {Edge::kStart, Edge::kEnd};

// Any access past the chosen edge faults. A write past the other fails the test when the buffer is
// destroyed. A new buffer holds kUntouched.
class GuardedBuffer {
 public:
  static constexpr std::byte kUntouched{0xA5};

  // `inset` moves the buffer that many bytes away from the edge, to misalign both of its ends.
  GuardedBuffer(int64_t bytes, Edge edge, int64_t inset = 0);
  GuardedBuffer(const Bytes& contents, Edge edge);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
};

}  // namespace opkiln::test
