// No sum here depends on how the threads divide the work.
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

template <typename T>
constexpr int64_t kMaxShortRow = kIsHalf<T> ? 23 : 15;  // Half types transpose faster.
constexpr int64_t kMaxMediumVectors = 16;
constexpr int64_t kMaxLongRow = 16384;    // Also the length of each part of a huge row.
constexpr int64_t kBatchElements = 2048;  // Of the rows whose three steps run together, in L1.

template <typename T>
Cost SoftmaxCost(int64_t elements, int64_t grain = 1) {
  return {.bytes = 2 * elements * int64_t{sizeof(T)},
          .cycles = elements * (std::is_same_v<T, double> ? 4 : 1),
          .grain = grain};
}

// The exponentials wait in the output, unless it is too narrow for them.
template <typename T>
Accumulator<T>* ExpBuffer(T* dst) {
  static_assert(kMaxLongRow * sizeof(float) <= kScratchBytes);
  if constexpr (kIsHalf<T>) {
    return ThreadScratch<float>();
  } else {
    return dst;
  }
}

// Transposes blocks of rows, so that each lane has a row and no sum crosses lanes.
template <typename Device, typename T>
struct SoftmaxShortFunctor {
  using Plan = SoftmaxPlan;
  static constexpr int64_t kRows = 64;

  static Refusal Check(const Device&, const Plan& plan) {
    if (plan.inner != 1) return "the axis is not the innermost";
    if (plan.length > kMaxShortRow<T>) return "the rows are long";
    return plan.outer >= 16 ? kAccept : "there are few rows";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t row_bytes = plan.length * kSize;
    device.ParallelFor(
        plan.outer, SoftmaxCost<T>(2 * plan.length, kRows), [&](int64_t first, int64_t last) {
          alignas(64) T columns[kMaxShortRow<T> * kRows];
          auto* bytes = reinterpret_cast<std::byte*>(columns);
          for (; first < last; first += kRows) {
            const int64_t rows = std::min(kRows, last - first);
            TransposeTile(device.move(), {Data(io.inputs[0]) + first * row_bytes, row_bytes},
                          {bytes, kRows * kSize}, kSize, rows, plan.length);
            device.reduce().softmax.template For<T>().columns(columns, columns, plan.length, kRows,
                                                              rows);
            TransposeTile(device.move(), {bytes, kRows * kSize},
                          {Data(io.outputs[0]) + first * row_bytes, row_bytes}, kSize, plan.length,
                          rows);
          }
        });
  }
};

// Takes four rows at a time, which hide one another's latency and share their reductions.
template <typename Device, typename T>
struct SoftmaxMediumFunctor {
  using Plan = SoftmaxPlan;

  static Refusal Check(const Device& device, const Plan& plan) {
    if (plan.inner != 1) return "the axis is not the innermost";
    const int64_t bytes = plan.length * int64_t{sizeof(Accumulator<T>)};
    if (bytes < device.move().vector_bytes) return "the rows do not fill a vector";
    if (bytes > kMaxMediumVectors * device.move().vector_bytes) return "the rows are long";
    return plan.outer >= 4 ? kAccept : "there are few rows";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t n = plan.length;
    device.ParallelFor(plan.outer, SoftmaxCost<T>(n, 16), [&](int64_t first, int64_t last) {
      device.reduce().softmax.template For<T>().rows_abreast(
          Data<T>(io.inputs[0]) + first * n, Data<T>(io.outputs[0]) + first * n,
          ThreadScratch<Accumulator<T>>(), n, last - first);
    });
  }
};

template <typename Device, typename T>
struct SoftmaxLongFunctor {
  using Plan = SoftmaxPlan;

  static Refusal Check(const Device&, const Plan& plan) {
    if (plan.inner != 1) return "the axis is not the innermost";
    return plan.length <= kMaxLongRow ? kAccept : "the rows do not fit the cache";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t n = plan.length;
    device.ParallelFor(plan.outer, SoftmaxCost<T>(n), [&](int64_t first, int64_t last) {
      const int64_t batch = std::max<int64_t>(kBatchElements / n, 1);
      for (; first < last; first += batch) {
        T* dst = Data<T>(io.outputs[0]) + first * n;
        device.reduce().softmax.template For<T>().rows(
            Data<T>(io.inputs[0]) + first * n, dst,
            batch > 1 ? ThreadScratch<Accumulator<T>>() : ExpBuffer(dst), n,
            std::min(batch, last - first));
      }
    });
  }
};

// Takes a row in parts of a fixed length, which threads share unless there are rows for all.
template <typename Device, typename T>
struct SoftmaxHugeFunctor {
  using Plan = SoftmaxPlan;
  using Real = Accumulator<T>;

  static Refusal Check(const Device&, const Plan& plan) {
    return plan.inner == 1 ? kAccept : "the axis is not the innermost";
  }

  // `values` has room for one number per part.
  static void Row(const Device& device, const T* src, T* dst, int64_t n, std::span<double> values) {
    const SoftmaxKernels<T>& simd = device.reduce().softmax.template For<T>();
    const auto for_each_part = [&](auto body) {
      device.ParallelFor(std::ssize(values), SoftmaxCost<T>(kMaxLongRow),
                         [&](int64_t first, int64_t last) {
                           for (; first < last; ++first) {
                             const int64_t i = first * kMaxLongRow;
                             body(src + i, dst + i, ExpBuffer(dst + i),
                                  std::min(kMaxLongRow, n - i), values[first]);
                           }
                         });
    };
    for_each_part([&](const T* from, T*, Real*, int64_t count, double& value) {
      value = simd.max(from, count);
    });
    const auto max = static_cast<Real>(std::ranges::max(values));
    for_each_part([&](const T* from, T*, Real* exps, int64_t count, double& value) {
      value = simd.exp_and_sum(from, max, exps, count);
    });
    long double total = 0;
    for (const double value : values) total += value;
    const auto factor = static_cast<Real>(1 / total);
    for_each_part([&](const T* from, T* to, Real* exps, int64_t count, double&) {
      if (kIsHalf<T>) simd.exp_and_sum(from, max, exps, count);
      simd.scale(exps, factor, to, count);
    });
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t n = plan.length;
    const int64_t parts = CeilDiv(n, kMaxLongRow);
    std::vector<double> values(plan.outer * parts);
    const auto rows = [&](const Device& on, int64_t first, int64_t last) {
      for (; first < last; ++first) {
        Row(on, Data<T>(io.inputs[0]) + first * n, Data<T>(io.outputs[0]) + first * n, n,
            std::span(values).subspan(first * parts, parts));
      }
    };
    const int64_t whole = plan.outer - plan.outer % device.threads();
    device.ParallelFor(whole, SoftmaxCost<T>(n),
                       [&](int64_t first, int64_t last) { rows(device.Serial(), first, last); });
    rows(device, whole, plan.outer);
  }
};

template <typename Device, typename T>
struct SoftmaxFunctor {
  using Plan = SoftmaxPlan;

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Loop images{plan.outer, {plan.length * plan.inner, 0}};
    const Cost cost =
        SoftmaxCost<T>(plan.length, plan.inner < kLineGrain ? plan.inner : kLineGrain);
    device.ParallelFor(plan.outer * plan.inner, cost, [&](int64_t first, int64_t last) {
      ForEachLine({&images, 1}, plan.inner, first, last,
                  [&](const Odometer& at, int64_t start, int64_t count) {
                    const int64_t i = at.offset(0) + start;
                    device.reduce().softmax.template For<T>().columns(
                        Data<T>(io.inputs[0]) + i, Data<T>(io.outputs[0]) + i, plan.length,
                        plan.inner, count);
                  });
    });
  }
};

}  // namespace

void RegisterSoftmax(CpuTable& table) {
  table.Add<SoftmaxShortFunctor>("short", kFloatTypes);
  table.Add<SoftmaxMediumFunctor>("medium", kFloatTypes);
  table.Add<SoftmaxLongFunctor>("long", kFloatTypes);
  table.Add<SoftmaxHugeFunctor>("huge", kFloatTypes);
  table.Add<SoftmaxFunctor>("strided", kFloatTypes);
}

}  // namespace opkiln::cpu
