// The packed form of a product's constant B.
#pragma once

#include "backends/cpu/matmul/blocking.h"
#include "backends/cpu/scratch.h"
#include "core/memory.h"

namespace opkiln::cpu {

// Weights that a half type holds stay in it when they are packed. Each block is widened into L1.
template <typename T>
class PackedItems {
 public:
  using Real = Accumulator<T>;

  PackedItems(const CpuDevice& device, ScalarType half_type)
      : simd_(device.matmul()),
        type_(std::is_same_v<Real, float> ? half_type : ScalarType::kOpaque) {}

  bool is_narrow() const { return type_ != ScalarType::kOpaque; }
  int64_t bytes() const { return is_narrow() ? 2 : sizeof(Real); }

  void Narrow(const Real* src, int64_t n, std::byte* dst) const {
    Visit([&]<typename H>(const GemmKernels<H>& simd) {
      simd.unpack(src, 1, n, reinterpret_cast<H*>(dst), 0);
    });
  }
  void Widen(const std::byte* src, int64_t n, Real* dst) const {
    Visit([&]<typename H>(const GemmKernels<H>& simd) {
      simd.widen(reinterpret_cast<const H*>(src), n, dst);
    });
  }

 private:
  template <typename Body>
  void Visit([[maybe_unused]] Body body) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (type_ == ScalarType::kFloat16) return body(simd_.gemm.For<Float16>());
      body(simd_.gemm.For<BFloat16>());
    }
  }

  const MatMulKernels& simd_;
  ScalarType type_;
};

// `count` matrices, which lie side by side in a dense [k, count * n]. Packed, they are
// [matrix][panel][k][column] in PackedItems, with each panel in whole vectors.
template <typename T>
class Packing {
 public:
  using Real = Accumulator<T>;

  Packing(const CpuDevice& device, int64_t k, int64_t n, int64_t count, ScalarType half_type)
      : device_(device),
        simd_(device.matmul().gemm.For<T>()),
        panels_(n, simd_),
        items_(device, half_type),
        k_(k),
        n_(n),
        count_(count) {}

  Prepared Pack(const void* dense) const {
    const std::shared_ptr<void> packed =
        AllocateAligned(count_ * k_ * panels_.padded_columns() * items_.bytes());
    ForEachPart([&](const Part& part) {
      std::byte* dst = static_cast<std::byte*>(packed.get()) + part.packed;
      Real* wide = items_.is_narrow() ? ThreadScratch<Real>() : reinterpret_cast<Real*>(dst);
      simd_.pack(static_cast<const T*>(dense) + part.dense, count_ * n_, part.terms, part.columns,
                 wide);
      if (items_.is_narrow()) items_.Narrow(wide, part.items, dst);
    });
    return packed;
  }

  Prepared Unpack(const void* packed) const {
    const std::shared_ptr<void> dense = AllocateAligned(count_ * k_ * n_ * int64_t{sizeof(T)});
    ForEachPart([&](const Part& part) {
      const std::byte* src = static_cast<const std::byte*>(packed) + part.packed;
      if (items_.is_narrow()) items_.Widen(src, part.items, ThreadScratch<Real>());
      simd_.unpack(items_.is_narrow() ? ThreadScratch<Real>() : reinterpret_cast<const Real*>(src),
                   part.terms, part.columns, static_cast<T*>(dense.get()) + part.dense,
                   count_ * n_);
    });
    return dense;
  }

 private:
  // Up to kMaxDepth terms of one panel.
  struct Part {
    int64_t dense;   // Where it starts, in items.
    int64_t packed;  // And in bytes.
    int64_t terms;
    int64_t columns;
    int64_t items;  // With the padding.
  };

  // A thread takes whole panels, and so writes pages of its own.
  template <typename Visit>
  void ForEachPart(Visit visit) const {
    const int64_t blocks = CeilDiv(k_, kMaxDepth);
    const int64_t panel_bytes = k_ * panels_.most_vectors() * simd_.lanes * int64_t{sizeof(Real)};
    device_.ParallelFor(
        count_ * panels_.count(), {.bytes = 8 * panel_bytes}, [&](int64_t first, int64_t last) {
          for (int64_t block = 0; block < blocks; ++block) {
            const Range terms = ShareOf(k_, blocks, block);
            for (int64_t i = first; i < last; ++i) {
              const int64_t matrix = i / panels_.count();
              const Range panel = panels_.At(i % panels_.count());
              const int64_t width = RoundUp(panel.size(), simd_.lanes);
              const int64_t at =
                  (matrix * panels_.padded_columns() + panel.first) * k_ + terms.first * width;
              visit(Part{(terms.first * count_ + matrix) * n_ + panel.first, at * items_.bytes(),
                         terms.size(), panel.size(), terms.size() * width});
            }
          }
        });
  }

  const CpuDevice& device_;
  const GemmKernels<T>& simd_;
  const Panels panels_;
  const PackedItems<T> items_;
  const int64_t k_;
  const int64_t n_;
  const int64_t count_;
};

}  // namespace opkiln::cpu
