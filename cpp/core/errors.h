// The exceptions that bad input raises. The bindings turn each into its Python namesake and put
// the op's name in front, so a message here gives only the argument and its values.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace opkiln {

struct TypeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct ValueError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct IndexError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct MemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A driver has failed.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct AxisError : std::runtime_error {
  AxisError(int64_t axis, int rank) : std::runtime_error("bad axis"), axis(axis), rank(rank) {}
  int64_t axis;
  int rank;
};

template <typename... Parts>
std::string Join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <typename Error, typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  throw Error(Join(parts...));
}

// The parts are formatted only on failure, so pass values and not strings built from them.
template <typename Error, typename... Parts>
[[gnu::always_inline]] inline void Require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    Fail<Error>(parts...);
  }
}

}  // namespace opkiln
