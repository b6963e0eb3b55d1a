// The loops of a matrix product around its microkernel. A is never packed: a table of pointers says
// where each row's terms lie, so a convolution is a client that needs no im2col buffer.
#pragma once

#include "backends/cpu/matmul/blocking.h"
#include "backends/cpu/matmul/packing.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/scratch.h"
#include "core/memory.h"

namespace opkiln::cpu {

// A batch of products. The distances between rows are in items.
struct GemmShape {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t segment_length;
  int64_t ldb;
  int64_t ldc;
  Epilogue epilogue;
  ScalarType half_type;  // As in WeightFacts.
  int64_t b_step = 1;    // From column to column.
};

// Where one item of the batch starts in each operand, in items.
struct GemmItem {
  int64_t a;
  int64_t b;
  int64_t c;
  int64_t bias;
  int64_t packed;  // Which of the packed matrices is its B.
};

// So few rows are bound by reading B. They take up to kStreamedPanels of it at once, row by row.
inline constexpr int64_t kStreamedRows = 2;
inline constexpr int64_t kStreamedPanels = 32;

template <typename Real>
struct GemmScratch {
  static constexpr int64_t kPanel = kMaxPanelBytes / sizeof(Real);
  static constexpr int64_t kGathered = (int64_t{64} << 10) / sizeof(Real);
  static constexpr int64_t kHalfRows = 96;

  Real b[kMaxDepth * kPanel];
  Real gathered[kGathered];       // Segments of A that cannot be read in place.
  Real sums[kHalfRows * kPanel];  // These two serve the half types.
  Real bias[kStreamedPanels * kPanel];
  const Real* rows[kMaxSegments * kMaxBlockRows];
};
static_assert(sizeof(GemmScratch<double>) <= kMaxScratchBytes);
static_assert(kStreamedRows * kStreamedPanels <= GemmScratch<float>::kHalfRows);

// A Client has
//
//   GemmItem ItemAt(int64_t index) const;
//   bool gathers() const;   // Whether FindRows may use `scratch.gathered`.
//   // Fills `scratch.rows`, as [segment][row]. Half types are widened into `scratch.gathered`.
//   void FindRows(const T* a, Range rows, const DepthBlock& depth, GemmScratch<Real>& scratch)
//   const;
//
// The inputs are A, B and then those of the epilogue. With `io.prepared`, that is B's Packing.
template <typename T, typename Client>
class Gemm {
 public:
  using Real = Accumulator<T>;
  using Scratch = GemmScratch<Real>;

  Gemm(const CpuDevice& device, const GemmShape& shape, const Client& client, const Operands& io)
      : device_(device),
        simd_(device.matmul().gemm.For<T>()),
        shape_(shape),
        client_(client),
        io_(io),
        depths_(shape.k, shape.segment_length),
        panels_(shape.n, simd_),
        items_(device, shape.half_type) {}

  void Run() const {
    int64_t most = kIsHalf<T> ? Scratch::kHalfRows : kMaxBlockRows;
    if (client_.gathers())
      most = std::min(most, Scratch::kGathered / std::min(shape_.k, kMaxDepth));
    ForEachRowBlock(
        device_, shape_.m, most, panels_, shape_.batch, shape_.k,
        [this](Range rows, int64_t index, Range panels) {
          const GemmItem item = client_.ItemAt(index);
          // A half type's sums wait in the scratch, which holds those of so many panels.
          const int64_t step = IsStreamed() ? kStreamedPanels : kIsHalf<T> ? 1 : panels.size();
          for (int64_t i = panels.first; i < panels.last; i += step)
            RunBlock(item, rows, {i, std::min(i + step, panels.last)});
        });
  }

 private:
  bool IsStreamed() const {
    return io_.prepared == nullptr && shape_.b_step == 1 && shape_.m <= kStreamedRows &&
           panels_.count() > 1;
  }

  const std::byte* Packed(const GemmItem& item, int64_t first_term, Range panel) const {
    const int64_t at = (item.packed * panels_.padded_columns() + panel.first) * shape_.k +
                       first_term * RoundUp(panel.size(), simd_.lanes);
    return static_cast<const std::byte*>(io_.prepared) + at * items_.bytes();
  }

  void RunBlock(const GemmItem& item, Range rows, Range panels) const {
    Scratch& scratch = *ThreadScratch<Scratch>();
    for (int64_t index = 0; index < depths_.count(); ++index) {
      const DepthBlock depth = depths_.At(index);
      const bool is_last = index + 1 == depths_.count();
      client_.FindRows(Data<T>(io_.inputs[0]) + item.a, rows, depth, scratch);
      const auto multiply = [&](Range columns, auto kernel) {
        GemmBlock<Real> block{.rows = scratch.rows,
                              .m = rows.size(),
                              .segments = depth.count,
                              .length = depth.length,
                              .b = scratch.b,
                              .ldb = RoundUp(columns.size(), simd_.lanes),
                              .n = columns.size(),
                              .c = scratch.sums,
                              .ldc = RoundUp(columns.size(), simd_.lanes),
                              .adds_to_c = index > 0};
        IntoOutput(block, item.c + rows.first * shape_.ldc + columns.first,
                   item.bias + columns.first, is_last, scratch, kernel);
      };
      const auto unpacked = [&](Range columns) {
        return Data<T>(io_.inputs[1]) + item.b + depth.first_term * shape_.ldb +
               columns.first * shape_.b_step;
      };
      if (IsStreamed()) {
        const Range all{panels_.At(panels.first).first, panels_.At(panels.last - 1).last};
        multiply(all, [&](GemmBlock<Real>& block) {
          block.ldb = shape_.ldb;
          simd_.stream(block, unpacked(all), scratch.b);
        });
        continue;
      }
      Range panel = panels_.At(panels.first);
      for (int64_t i = panels.first; i < panels.last; ++i) {
        // After the last panel comes the next depth block, or else what the thread's next row block
        // will probably start with.
        const bool wraps = i + 1 == panels.last;
        const Range next = panels_.At(!wraps     ? i + 1
                                      : !is_last ? panels.first
                                                 : panels.last % panels_.count());
        multiply(panel, [&](GemmBlock<Real>& block) {
          if (io_.prepared == nullptr) {
            ReadB(unpacked(panel), panel, is_last, block, scratch);
          } else {
            const int64_t after = is_last ? 0 : depth.first_term + depth.terms();
            const std::byte* b = Packed(item, depth.first_term, panel);
            if (items_.is_narrow()) {
              items_.Widen(b, depth.terms() * block.ldb, scratch.b);
            } else {
              block.b = reinterpret_cast<const Real*>(b);
            }
            block.next = Packed(item, wraps ? after : depth.first_term, next);
            block.next_item_bytes = items_.bytes();
          }
          simd_.block(block);
        });
        panel = next;
      }
    }
  }

  // Points the block at a panel of B that was not packed ahead.
  void ReadB(const T* b, Range panel, bool is_last, GemmBlock<Real>& block,
             Scratch& scratch) const {
    const int64_t terms = block.segments * block.length;
    if (constexpr int64_t kSize = sizeof(T); shape_.b_step != 1) {
      if (block.n < block.ldb) std::fill_n(scratch.b, terms * block.ldb, Real{0});
      return TransposeTile(
          device_.move(), {reinterpret_cast<const std::byte*>(b), shape_.b_step * kSize},
          {reinterpret_cast<std::byte*>(scratch.b), block.ldb * kSize}, kSize, block.n, terms);
    }
    const bool few = block.m <= kFewRows;
    if constexpr (!kIsHalf<T>) {
      // Where a panel ends inside a vector, the other lanes hold whatever follows it, and their
      // sums are never stored. But there must be something that follows.
      const int64_t readable = shape_.n - panel.first + (is_last ? 0 : shape_.ldb);
      if (few && shape_.ldb >= 0 && block.ldb <= readable) {
        block.b = b;
        block.ldb = shape_.ldb;
        return;
      }
    }
    if (few && block.n == shape_.ldb && block.n < block.ldb) {  // One flat copy will do.
      const int64_t count = terms * block.n;
      simd_.widen(b, count, scratch.b);
      // What the scratch held might be subnormal, and so slow.
      std::fill_n(scratch.b + count, block.ldb - block.n, Real{0});
      block.ldb = block.n;
      return;
    }
    simd_.pack(b, shape_.ldb, terms, block.n, scratch.b);
  }

  // Runs kernel(block) for the outputs from `offset` on. The last depth block finishes them.
  template <typename Kernel>
  void IntoOutput(GemmBlock<Real>& block, int64_t offset, int64_t bias_offset, bool is_last,
                  Scratch& scratch, Kernel kernel) const {
    const Epilogue epilogue = is_last ? shape_.epilogue : Epilogue{};
    T* c = Data<T>(io_.outputs[0]) + offset;
    const T* bias = epilogue.has_bias ? Data<T>(io_.inputs[2]) + bias_offset : nullptr;
    block.activation = epilogue.activation;
    if constexpr (kIsHalf<T>) {
      if (bias != nullptr) {
        simd_.widen(bias, block.n, scratch.bias);
        block.bias = scratch.bias;
      }
      kernel(block);
      if (is_last) simd_.unpack(scratch.sums, block.m, block.n, c, shape_.ldc);
    } else {
      block.c = c;
      block.ldc = shape_.ldc;
      block.bias = bias;
      if (epilogue.has_residual) block.residual = Data<T>(io_.inputs.back()) + offset;
      kernel(block);
    }
  }

  const CpuDevice& device_;
  const GemmKernels<T>& simd_;
  const GemmShape& shape_;
  const Client& client_;
  const Operands& io_;
  const DepthBlocks depths_;
  const Panels panels_;
  const PackedItems<T> items_;
};

}  // namespace opkiln::cpu
