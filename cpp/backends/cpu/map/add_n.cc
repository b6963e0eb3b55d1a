#include <complex>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/map/sum_passes.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

// The lanes whose sum is the sum of T: unsigned for integers, the parts for complex numbers.
template <typename T>
struct Summand
    : std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>> {};
template <typename T>
struct Summand<std::complex<T>> : std::type_identity<T> {};

template <typename T>
constexpr int64_t kParts = std::is_class_v<T> && !kIsHalf<T> ? 2 : 1;

template <typename T>
const T* InputRow(const AddNPlan& plan, const Operands& io, size_t input, int64_t row) {
  return reinterpret_cast<const T*>(Data(io.inputs[input]) +
                                    (row == 0 ? 0 : row * plan.row_strides[input]));
}

// Calls visit(row, start, count) over all elements, `length` to a row.
template <typename Visit>
void ForEachStretch(const AddNPlan& plan, int64_t length, int64_t first, int64_t last,
                    Visit visit) {
  const Loop rows{plan.row_count, {0, 0}};
  ForEachLine(
      {&rows, 1}, length, first, last,
      [&](const Odometer& at, int64_t start, int64_t count) { visit(at.index(0), start, count); });
}

template <typename T>
void Sum(const CpuDevice& device, const AddNPlan& plan, int64_t length, const Operands& io) {
  using Pass = SumPass<T>;
  // With more inputs than one pass takes, a block's running sum waits in L2 between passes.
  // Blocks that fit L1 are 10% slower from memory: the prefetchers restart on each.
  constexpr int64_t kBlock = kScratchBytes / sizeof(Accumulator<T>);
  const size_t inputs = io.inputs.size();
  const int64_t total = plan.row_count * length;
  const bool stream = device.ShouldStream(total * int64_t{sizeof(T)});

  // From memory, shorter passes are up to 10% faster, and software prefetches 20% slower (Zen 4).
  constexpr size_t kInputsFromMemory = 4;
  const bool from_memory = device.ShouldStream(total * static_cast<int64_t>(inputs * sizeof(T)));
  const size_t per_pass =
      inputs > Pass::kMaxInputs && from_memory ? kInputsFromMemory : Pass::kMaxInputs;

  const Cost cost{.bytes = static_cast<int64_t>((inputs + 1) * sizeof(Accumulator<T>)),
                  .grain = kLineGrain};
  device.ParallelFor(total, cost, [&](int64_t first, int64_t last) {
    auto* carry = inputs > Pass::kMaxInputs ? ThreadScratch<Accumulator<T>>() : nullptr;
    Pass pass;
    pass.weighted = !plan.weights.empty();
    pass.stream = stream;
    ForEachStretch(plan, length, first, last, [&](int64_t row, int64_t start, int64_t count) {
      const int64_t block = inputs > Pass::kMaxInputs ? kBlock : count;
      for (const int64_t end = start + count; start < end; start += block) {
        pass.dst = Data<T>(io.outputs[0]) + row * length + start;
        ForEachPass(
            pass, inputs, carry,
            [&](size_t input, int slot) {
              if (pass.weighted)
                pass.weights[slot] = static_cast<Accumulator<T>>(plan.weights[input]);
              return InputRow<T>(plan, io, input, row) + start;
            },
            [&] { device.map().sums.template For<T>().add_n(pass, std::min(block, end - start)); },
            per_pass);
      }
    });
    if (stream) device.move().fence();
  });
}

template <typename Device, typename T>
struct AddNFunctor {
  using Plan = AddNPlan;

  static Refusal Check(const Device&, const Plan& plan) {
    if (!plan.row_lengths.empty()) return "the rows differ in length";
    return plan.imaginary_weights.empty() ? kAccept : "the weights are complex";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    using Lane = typename Summand<T>::type;
    Sum<Lane>(device, plan, plan.row_length * kParts<T>, io);
  }
};

// Works on tiles that fit L1, into which it first copies the narrower inputs, over zeros.
template <typename T>
void SumPadded(const CpuDevice& device, const AddNPlan& plan, int64_t parts, const Operands& io) {
  using Pass = SumPass<T>;
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kTile = 4096 / kSize;
  const int64_t length = plan.row_length * parts;
  const int64_t tile_rows = std::max<int64_t>(kTile / length, 1);
  const int64_t row_tiles = CeilDiv(length, kTile);
  const size_t inputs = io.inputs.size();
  const Cost cost{.bytes = 2 * std::ssize(io.inputs) * kTile * kSize};
  device.ParallelFor(
      CeilDiv(plan.row_count, tile_rows) * row_tiles, cost, [&](int64_t first, int64_t last) {
        auto* padded = ThreadScratch<T[kTile]>();
        auto* carry = reinterpret_cast<Accumulator<T>*>(padded + Pass::kMaxInputs);
        for (Pass pass{}; first < last; ++first) {
          const int64_t row = first / row_tiles * tile_rows;
          const int64_t rows = std::min(tile_rows, plan.row_count - row);
          const int64_t start = first % row_tiles * kTile;
          const int64_t width = std::min(kTile, length - start);
          pass.dst = Data<T>(io.outputs[0]) + row * length + start;
          ForEachPass(
              pass, inputs, carry,
              [&](size_t input, int slot) -> const T* {
                const int64_t own = plan.row_lengths[input] * parts;
                const T* src = Data<T>(io.inputs[input]) + row * own + std::min(start, own);
                if (own >= start + width) return src;
                std::memset(padded[slot], 0, rows * width * kSize);
                device.move().copy_rows({reinterpret_cast<const std::byte*>(src), own * kSize},
                                        {reinterpret_cast<std::byte*>(padded[slot]), width * kSize},
                                        std::max<int64_t>(own - start, 0) * kSize, rows);
                return padded[slot];
              },
              [&] { device.map().sums.template For<T>().add_n(pass, rows * width); });
        }
      });
}

template <typename Device, typename T>
struct AddNPaddedFunctor {
  using Plan = AddNPlan;

  static Refusal Check(const Device&, const Plan& plan) {
    return plan.row_lengths.empty() ? "the rows have one length" : kAccept;
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    using Lane = typename Summand<T>::type;
    SumPadded<Lane>(device, plan, kParts<T>, io);
  }
};

template <typename Device, typename T>
struct AddNComplexWeightsFunctor {
  using Plan = AddNPlan;

  static Refusal Check(const Device&, const Plan& plan) {
    return plan.imaginary_weights.empty() ? "the weights are real" : kAccept;
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    using Real = typename T::value_type;
    constexpr int64_t kBlock = 512;
    const auto sum_block = [&](int64_t row, int64_t start, int64_t count) {
      T sum[kBlock];
      for (size_t input = 0; input < io.inputs.size(); ++input) {
        const T* src = InputRow<T>(plan, io, input, row) + start;
        const auto a = static_cast<Real>(plan.weights[input]);
        const auto b = static_cast<Real>(plan.imaginary_weights[input]);
        for (int64_t i = 0; i < count; ++i) {
          // As NumPy multiplies; operator* would repair infinities, slowly.
          const T term(a * src[i].real() - b * src[i].imag(),
                       a * src[i].imag() + b * src[i].real());
          sum[i] = input == 0 ? term : sum[i] + term;
        }
      }
      std::copy_n(sum, count, Data<T>(io.outputs[0]) + row * plan.row_length + start);
    };
    const Cost cost{.cycles = 3 * std::ssize(io.inputs), .grain = kLineGrain};
    device.ParallelFor(plan.row_count * plan.row_length, cost, [&](int64_t first, int64_t last) {
      for (; first < last; first += kBlock) {
        ForEachStretch(plan, plan.row_length, first, std::min(first + kBlock, last), sum_block);
      }
    });
  }
};

}  // namespace

void RegisterAddN(CpuTable& table) {
  table.Add<AddNFunctor>("lanes", kIntegerTypes + kFloatTypes + kComplexTypes);
  table.Add<AddNPaddedFunctor>("padded", kIntegerTypes + kFloatTypes + kComplexTypes);
  table.Add<AddNComplexWeightsFunctor>("complex_weights", kComplexTypes);
}

}  // namespace opkiln::cpu
