// Reductions. A long axis is cut into parts of a fixed size, whose results are reduced in turn. So
// threads share the work, a sum's error grows only with the logarithm of its length, and the bits
// depend on nothing but the sizes.
#include <cstring>
#include <memory>
#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/map/interpreter.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/reduce/rows.h"

namespace opkiln::cpu {
namespace {

constexpr int64_t kPartBytes = ReducePlan::kPartBytes;  // Also the size of each buffer below.
constexpr int64_t kPartRows = 128;                      // Of the columns' part.
constexpr int64_t kMaxStripColumns = 1024;
constexpr int64_t kMaxTransposedRow = 31;  // A longer row repays the folding of its lanes.
constexpr int64_t kMinWideColumns = 64;

struct ReduceScratch {
  std::byte terms[kPartBytes];
  std::byte transposed[kPartBytes];
  std::byte extremes[kPartBytes];
  std::byte positions[kPartBytes];
};
static_assert(sizeof(ReduceScratch) <= Interpreter::kCallerScratchBytes);

// One reduction: its sizes, its row kernels, and where its terms come from.
class Reducer {
 public:
  Reducer(const CpuDevice& device, const ReducePlan& plan, Tensors inputs, std::byte* results)
      : device_(device),
        plan_(plan),
        simd_(device.reduce().folds[static_cast<int>(plan.type)]),
        inputs_(inputs),
        results_(results),
        item_bytes_(DTypeOf(plan.type).bytes),
        part_items_(kPartBytes / item_bytes_),
        term_cost_{.bytes = 2 * item_bytes_} {
    if (plan.terms.code.empty()) return;
    term_cost_ =
        code_.emplace(device, plan.terms, RepeatedInputs(plan.terms), false).element_cost();
  }

  // Transposes blocks of rows, so that each lane has a row.
  void ByShortRows() const {
    const int64_t length = plan_.length;
    const int64_t batch = std::min(part_items_ / length / 16 * 16, kMaxStripColumns);
    device_.ParallelFor(plan_.outer, CostOf(4 * length, 16), [&](int64_t first, int64_t last) {
      std::byte* columns = ThreadScratch<ReduceScratch>()->transposed;
      for (; first < last; first += batch) {
        const int64_t rows = std::min(batch, last - first);
        const std::byte* terms = Terms(first * length, rows * length);
        if (const int64_t done = simd_.split_short_rows(terms, length, rows, columns);
            done < rows) {
          TransposeTile(device_.move(), {terms + done * length * item_bytes_, length * item_bytes_},
                        {columns + done * item_bytes_, rows * item_bytes_}, item_bytes_,
                        rows - done, length);
        }
        AddBlock({columns, rows, 0, length, rows}, results_ + first * item_bytes_);
        FinishColumns(first, rows);
      }
    });
  }

  void ByRows() const {
    const int64_t length = plan_.length;
    if (length > part_items_) return ByLongRows();
    const int64_t batch = GivesPositions(plan_.kind) ? 1 : part_items_ / length;
    device_.ParallelFor(plan_.outer, CostOf(length), [&](int64_t first, int64_t last) {
      for (; first < last; first += batch) {
        const int64_t rows = std::min(batch, last - first);
        const std::byte* terms = Terms(first * length, rows * length);
        if (GivesPositions(plan_.kind)) {
          positions()[first] = PositionIn(terms, length);
        } else {
          simd_.rows[fold()](terms, length, rows, results_ + first * item_bytes_);
          Divide(first, rows);
        }
      }
    });
  }

  // Each lane has a column. Narrow rows are taken several at a time, as one wide row.
  void ByColumns() const {
    const bool tracks = GivesPositions(plan_.kind);
    int64_t abreast = RoundUp(CeilDiv(2 * kMinWideColumns, plan_.inner), 16);
    if (tracks || plan_.inner >= kMinWideColumns || plan_.length < 4 * abreast) abreast = 1;
    const int64_t width = abreast * plan_.inner;
    const int64_t image = plan_.length * plan_.inner;
    const int64_t whole_rows = plan_.length / abreast;
    const int64_t part_rows = tracks ? whole_rows : kPartRows;
    const int64_t parts = CeilDiv(whole_rows, part_rows);
    const int64_t strips = CeilDiv(width, kMaxStripColumns / (tracks ? 2 : 1));
    const int64_t strip = std::min(RoundUp(CeilDiv(width, strips), 16), width);
    const bool is_final = parts * abreast == 1;
    const auto partial = is_final ? nullptr : NewItems(plan_.outer * parts * width);

    const Cost cost = CostOf(std::min(part_rows, whole_rows) * strip + 64);
    device_.ParallelFor(plan_.outer * parts * strips, cost, [&](int64_t first, int64_t last) {
      for (; first < last; ++first) {
        const int64_t part = first / strips;
        const int64_t column = first % strips * strip;
        const int64_t columns = std::min(strip, width - column);
        if (columns <= 0) continue;
        const int64_t first_row = part % parts * part_rows;
        const int64_t rows = std::min(part_rows, whole_rows - first_row);
        const int64_t start = part / parts * image + first_row * width + column;
        std::byte* sums =
            (is_final ? results_ : partial.get()) + (part * width + column) * item_bytes_;
        const int64_t batch = !code_ ? rows : strips == 1 ? part_items_ / width : 1;
        for (int64_t row = 0; row < rows; row += batch) {
          const int64_t count = std::min(batch, rows - row);
          AddBlock({Terms(start + row * width, count * columns), width, row, count, columns}, sums);
        }
        // The last part takes the rows that do not make a wide one.
        const int64_t rest = std::min(image - whole_rows * width - column, columns);
        if (first_row + rows == whole_rows && rest > 0)
          AddBlock({Terms(start + rows * width, rest), width, rows, 1, rest}, sums);
        if (is_final) FinishColumns(part * width + column, columns);
      }
    });
    if (!is_final) Combine(partial.get(), parts * abreast);
  }

 private:
  void ByLongRows() const {
    const int64_t parts = CeilDiv(plan_.length, part_items_);
    const auto partial = NewItems(plan_.outer * parts);
    const auto length_of = [&](int64_t part) {
      return std::min(part_items_, plan_.length - part * part_items_);
    };
    const auto terms_of = [&](int64_t row, int64_t part) {
      return Terms(row * plan_.length + part * part_items_, length_of(part));
    };
    device_.ParallelFor(plan_.outer * parts, CostOf(part_items_), [&](int64_t first, int64_t last) {
      for (; first < last; ++first) {
        simd_.rows[fold()](terms_of(first / parts, first % parts), length_of(first % parts), 1,
                           partial.get() + first * item_bytes_);
      }
    });
    if (!GivesPositions(plan_.kind)) return Combine(partial.get(), parts);
    device_.ParallelFor(plan_.outer, CostOf(part_items_), [&](int64_t first, int64_t last) {
      for (; first < last; ++first) {
        const int64_t part = PositionIn(partial.get() + first * parts * item_bytes_, parts);
        positions()[first] =
            part * part_items_ + PositionIn(terms_of(first, part), length_of(part));
      }
    });
  }

  // Reduces the results for the parts, which are [outer, length, inner].
  void Combine(std::byte* partial, int64_t length) const {
    ReducePlan plan = plan_;
    plan.length = length;
    plan.terms = {};
    const Tensor terms{partial, 0, DTypeOf(plan.type), {nullptr, 0}, nullptr};
    const Reducer next(device_, plan, One(terms), results_);
    if (plan.inner == 1) return next.ByRows();
    next.ByColumns();
  }

  // Any stretch of them, if they are in memory. Otherwise at most a part.
  const std::byte* Terms(int64_t first, int64_t count) const {
    if (!code_) return Data(inputs_[0]) + first * item_bytes_;
    std::byte* buffer = ThreadScratch<ReduceScratch>()->terms;
    code_->Run(inputs_, first, first + count, buffer);
    return buffer;
  }

  // Positions gather in the scratch, and anything else in `sums`.
  void AddBlock(const ColumnBlock& block, std::byte* sums) const {
    if (!GivesPositions(plan_.kind)) return simd_.columns[fold()](block, sums);
    ReduceScratch& scratch = *ThreadScratch<ReduceScratch>();
    simd_.track_columns[plan_.kind == Reduction::kArgMax ? 1 : 0](block, scratch.extremes,
                                                                  scratch.positions);
  }

  void FinishColumns(int64_t first, int64_t count) const {
    if (!GivesPositions(plan_.kind)) return Divide(first, count);
    const Instr widen{Fn::kCast, ScalarType::kInt32, ScalarType::kInt64, {}};
    const std::byte* found = ThreadScratch<ReduceScratch>()->positions;
    auto* dst = reinterpret_cast<std::byte*>(positions() + first);
    if (item_bytes_ == 8) return device_.move().copy(found, dst, count * 8);
    device_.map().For(widen)({{found}, dst, 0, false}, count);
  }

  void Divide(int64_t first, int64_t count) const {
    if (plan_.divisor == 1) return;
    const auto narrow = static_cast<float>(plan_.divisor);
    const void* divisor = item_bytes_ == 8 ? static_cast<const void*>(&plan_.divisor) : &narrow;
    std::byte* sums = results_ + first * item_bytes_;
    device_.map().For({Fn::kDivide, plan_.type, plan_.type, {}})(
        {{sums, static_cast<const std::byte*>(divisor)}, sums, 2, false}, count);
  }

  // If another thread changes the terms meanwhile, the extreme may be gone.
  int64_t PositionIn(const std::byte* terms, int64_t count) const {
    alignas(8) std::byte extreme[8];
    simd_.rows[fold()](terms, count, 1, extreme);
    return std::min(simd_.find_equal(terms, count, extreme), count - 1);
  }

  int fold() const {
    using enum Reduction;
    return static_cast<int>(plan_.kind == kArgMax   ? kMax
                            : plan_.kind == kArgMin ? kMin
                                                    : plan_.kind);
  }
  int64_t* positions() const { return reinterpret_cast<int64_t*>(results_); }
  std::unique_ptr<std::byte[]> NewItems(int64_t count) const {
    return std::make_unique_for_overwrite<std::byte[]>(count * item_bytes_);
  }
  Cost CostOf(int64_t terms, int64_t grain = 1) const {
    return {.bytes = terms * term_cost_.bytes, .cycles = terms * term_cost_.cycles, .grain = grain};
  }

  const CpuDevice& device_;
  const ReducePlan& plan_;
  const FoldKernels& simd_;
  Tensors inputs_;
  std::byte* results_;
  int64_t item_bytes_;
  int64_t part_items_;
  Cost term_cost_;
  std::optional<Interpreter> code_;
};

template <void (Reducer::*kMethod)() const>
void RunReduce(const CpuDevice& device, const ReducePlan& plan, const Operands& io) {
  (Reducer(device, plan, io.inputs, Data(io.outputs[0])).*kMethod)();
}

Refusal CheckReduceRows(const CpuDevice&, const ReducePlan& plan) {
  return plan.inner == 1 ? kAccept : "the axis is not the innermost";
}

Refusal CheckReduceShortRows(const CpuDevice& device, const ReducePlan& plan) {
  return plan.length > kMaxTransposedRow ? "the axis is long" : CheckReduceRows(device, plan);
}

}  // namespace

void RegisterReduce(CpuTable& table) {
  table.Add<RunReduce<&Reducer::ByShortRows>, CheckReduceShortRows>("short", kAnyType);
  table.Add<RunReduce<&Reducer::ByRows>, CheckReduceRows>("rows", kAnyType);
  table.Add<RunReduce<&Reducer::ByColumns>>("columns", kAnyType);
}

}  // namespace opkiln::cpu
