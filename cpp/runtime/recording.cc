#include "runtime/recording.h"

#include <map>
#include <unordered_map>

namespace opkiln {
namespace {

void OwnLists(Arena& arena, Plan& plan) {
  const auto own = [&](auto&... lists) { ((lists = arena.Copy(lists)), ...); };
  std::visit(
      [&]<typename P>(P& p) {
        if constexpr (std::is_same_v<P, FillPlan>) own(p.item);
        if constexpr (std::is_same_v<P, CopyPlan> || std::is_same_v<P, BinaryPlan>) own(p.loops);
        if constexpr (std::is_base_of_v<JoinedRows, P>) own(p.pieces);
        if constexpr (std::is_same_v<P, UnaryPlan>) own(p.slopes, p.gather.loops);
        if constexpr (std::is_same_v<P, AddNPlan>)
          own(p.row_strides, p.row_lengths, p.weights, p.imaginary_weights);
      },
      plan);
}

std::vector<Tensor> OwnTensors(Arena& arena, Tensors tensors) {
  std::vector<Tensor> owned;
  for (const Tensor& x : tensors) {
    owned.push_back(
        x.View(arena.Copy(x.shape.span()), arena.Copy(Dims(x.strides, x.rank()).span()).data()));
  }
  return owned;
}

// Gives out the lowest gap that fits, so that the same few cache lines serve step after step.
class Gaps {
 public:
  int64_t Take(int64_t bytes) {
    constexpr int kMaxTries = 64;  // Then it takes the last, which keeps planning linear.
    const auto fits = [&](auto gap) { return gap->second - gap->first >= bytes; };
    const auto end = std::prev(gaps_.end());
    auto gap = gaps_.begin();
    for (int tries = 1; gap != end && !fits(gap); ++tries)
      gap = tries < kMaxTries ? std::next(gap) : end;
    Require<MemoryError>(gap != end || end->second - end->first > bytes,
                         "the intermediate arrays are too large");
    const auto [first, last] = *gap;
    gaps_.erase(gap);
    if (first + bytes < last) gaps_[first + bytes] = last;
    size_ = std::max(size_, first + bytes);
    return first;
  }

  void GiveBack(int64_t first, int64_t bytes) {
    int64_t last = first + bytes;
    if (const auto after = gaps_.extract(last)) last = after.mapped();
    const auto next = gaps_.lower_bound(first);
    const bool joins = next != gaps_.begin() && std::prev(next)->second == first;
    gaps_[joins ? std::prev(next)->first : first] = last;
  }

  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> gaps_ = {{0, int64_t{1} << 62}};  // From first to last.
  int64_t size_ = 0;
};

}  // namespace

void Recording::Append(const char* op, Plan plan, const Operands& io) {
  OwnLists(arena_, plan);
  steps.push_back({op, plan, OwnTensors(arena_, io.inputs), OwnTensors(arena_, io.outputs)});
}

int64_t Recording::PlanArena() {
  std::unordered_map<const Value*, int64_t> uses_left;
  const auto for_each_temporary = [](const Step& step, auto visit) {
    for (const auto* tensors : {&step.inputs, &step.outputs}) {
      for (const Tensor& x : *tensors) {
        if (ValueOf(x).kind == Value::kTemporary) visit(ValueOf(x));
      }
    }
  };
  for (const Step& step : steps) {
    for_each_temporary(step, [&](Value& value) {
      value.place = -1;
      ++uses_left[&value];
    });
  }
  const auto size_of = [](const Value& value) {
    return (std::min(value.bytes, int64_t{1} << 62) / 64 + 1) * 64;
  };
  Gaps gaps;
  for (const Step& step : steps) {
    for_each_temporary(step, [&](Value& value) {
      if (value.place < 0) value.place = gaps.Take(size_of(value));
    });
    for_each_temporary(step, [&](const Value& value) {
      if (--uses_left[&value] == 0) gaps.GiveBack(value.place, size_of(value));
    });
  }
  return gaps.size();
}

}  // namespace opkiln
