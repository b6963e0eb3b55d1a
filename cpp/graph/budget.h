#pragma once

#include <exception>
#include <limits>

namespace opkiln {

// What is left to spend on folding, packing and planning that are done ahead of the first call. A
// small file can describe any amount of such work, and loading it must stay quick.
class Budget {
 public:
  // The work is left to the first call.
  struct Exceeded : std::exception {};

  Budget() = default;  // There is no limit.
  explicit Budget(double units) : units_(units) {}

  // A unit is a byte of memory, or an elementary operation as WorkOf counts them.
  void Spend(double units) {
    if (units > units_) throw Exceeded();
    units_ -= units;
  }
  // For work of no known bound.
  void SpendAny() const {
    if (units_ != kUnlimited) throw Exceeded();
  }

 private:
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();
  double units_ = kUnlimited;
};

}  // namespace opkiln
