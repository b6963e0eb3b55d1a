#include "graph/row_slices.h"

namespace opkiln {
namespace {

constexpr size_t kMaxRowLoops = 4;
// Larger weights would come from beyond L2 for each slice, and such layers are bound by arithmetic.
constexpr int64_t kMaxSlicedWeightBytes = int64_t{320} << 10;
constexpr int64_t kMinProductRows = 96;
constexpr int64_t kMinIntegerRows = 48;
constexpr int64_t kMinWinogradRows = 480;  // A whole block of its tiles.

// These take a Plan or a constant one, and give null if it has no such part.
template <typename AnyPlan>
auto* CodeOf(AnyPlan& plan) {
  auto* reduce = std::get_if<ReducePlan>(&plan);
  return reduce != nullptr && !reduce->terms.code.empty() ? &reduce->terms
                                                          : std::get_if<MapPlan>(&plan);
}
template <typename AnyPlan>
auto* WindowOf(AnyPlan& plan) {
  auto* integer = std::get_if<IntegerConvPlan>(&plan);
  auto* conv = integer != nullptr ? &integer->conv : std::get_if<ConvPlan>(&plan);
  auto* depthwise = std::get_if<DepthwisePlan>(&plan);
  return conv != nullptr ? &conv->window : depthwise != nullptr ? &depthwise->window : nullptr;
}

// A signal is cut along its one row, and an image between its rows.
bool IsSignal(const Window& window) { return window.rows.input == 1 && window.rows.output == 1; }

bool FitsCode(const MapPlan& code, int64_t rows, RowLayout& layout) {
  if (code.loops.size() > kMaxRowLoops || code.loops[0].size % rows != 0) return false;
  for (size_t i = 0; i < code.inputs.size(); ++i) {
    layout.pitches[i] = code.loops[0].size / rows * code.loops[0].stride[i];
    for (const NestLoop& loop : code.loops) {
      if (loop.stride[i] < 0) return false;
    }
  }
  return true;
}

bool FitsProduct(const Schedule::Step& step, int64_t ldc, const Epilogue& epilogue,
                 RowLayout& layout) {
  if (ldc > 0) layout.output_pitch = ldc * step.outputs[0].dtype.bytes;
  if (epilogue.has_residual) layout.pitches[step.inputs.size() - 1] = layout.output_pitch;
  layout.least = std::max(layout.least, kMinProductRows);
  return step.prepared != nullptr && step.inputs[1].bytes() <= kMaxSlicedWeightBytes;
}

bool FitsWindow(const Schedule::Step& step, const Window& window, RowLayout& layout) {
  const WindowAxis& cut = IsSignal(window) ? window.columns : window.rows;
  if (std::max(cut.before, cut.after) >= cut.extent()) return false;
  layout.pitches[0] = RowLayout::kWindowed;
  layout.image = window.rows.output * window.columns.output;
  layout.grain = layout.image / cut.output;
  if (const auto* integer = std::get_if<IntegerConvPlan>(&step.plan)) {
    if (integer->conv.epilogue.has_residual)
      layout.pitches[step.inputs.size() - 1] = layout.output_pitch;
    layout.least = kMinIntegerRows;
    return step.prepared != nullptr;
  }
  const auto* conv = std::get_if<ConvPlan>(&step.plan);
  if (conv == nullptr) return !IsSignal(window);  // Its kernel was chosen for the row's length.
  if (window.rows.size == 3 && window.rows.stride == 1) {  // It may be by tiles of 4 rows.
    layout.grain *= 4;
    layout.least = kMinWinogradRows;
  }
  return FitsProduct(step, conv->ldc, conv->epilogue, layout);
}

// Leaves the window with the outputs of the slice. Returns the pixels of the input that it skips.
int64_t CutWindow(Window& window, Range slice) {
  const int64_t image = window.rows.output * window.columns.output;
  const int64_t image_inputs = window.rows.input * window.columns.input;
  WindowAxis& axis = IsSignal(window) ? window.columns : window.rows;
  const int64_t line = image / axis.output;
  const int64_t line_inputs = image_inputs / axis.input;
  const int64_t start = axis.Start(slice.first % image / line);
  const int64_t skipped = std::max<int64_t>(start, 0);
  window.batch = 1;
  axis.output = slice.size() / line;
  axis.before = skipped - start;
  axis.input -= skipped;
  return slice.first / image * image_inputs + skipped * line_inputs;
}

}  // namespace

std::optional<int64_t> OwnRows(const Plan& plan) {
  if (const auto* reduce = std::get_if<ReducePlan>(&plan)) return reduce->outer;
  if (const auto* product = std::get_if<MatMulPlan>(&plan)) return product->m;
  if (const auto* norm = std::get_if<NormalizePlan>(&plan)) return norm->rows;
  if (const auto* concat = std::get_if<ConcatPlan>(&plan)) return concat->row_count;
  if (const Window* window = WindowOf(plan))
    return window->batch * window->rows.output * window->columns.output;
  return std::nullopt;
}

std::optional<RowLayout> LayoutOf(const Schedule::Step& step, int64_t rows) {
  const Plan& plan = step.plan;
  if (step.inputs.size() > MapPlan::kMaxInputs || OwnRows(plan).value_or(rows) != rows)
    return std::nullopt;
  RowLayout layout{.pitches = {}, .output_pitch = step.outputs[0].bytes() / rows};
  bool fits = CodeOf(plan) != nullptr;
  if (const auto* reduce = std::get_if<ReducePlan>(&plan)) {
    layout.pitches[0] = reduce->length * DTypeOf(reduce->type).bytes;
    fits = reduce->inner == 1 && layout.pitches[0] <= ReducePlan::kPartBytes;
  } else if (const auto* product = std::get_if<MatMulPlan>(&plan)) {
    layout.pitches[0] = product->lda * step.inputs[0].dtype.bytes;
    fits = product->batch.empty() && product->a_step == 1 && product->lda >= product->k &&
           FitsProduct(step, product->ldc, product->epilogue, layout);
  } else if (const auto* concat = std::get_if<ConcatPlan>(&plan)) {
    fits = layout.output_pitch == concat->row_stride;
    for (size_t i = 0; i < concat->pieces.size(); ++i) {
      layout.pitches[i] = concat->pieces[i].row_stride;
      fits = fits && layout.pitches[i] >= concat->pieces[i].bytes;
    }
  } else if (std::holds_alternative<NormalizePlan>(plan)) {
    layout.pitches[0] = layout.output_pitch;
    fits = true;
  } else if (const Window* window = WindowOf(plan)) {
    fits = FitsWindow(step, *window, layout);
  }
  if (const MapPlan* code = CodeOf(plan)) fits = fits && FitsCode(*code, rows, layout);
  return fits ? std::optional(layout) : std::nullopt;
}

void RunSlice(const Schedule::Step& step, int64_t rows, Range slice, std::span<Tensor> inputs,
              const Tensor& output) {
  Plan plan = step.plan;
  const Operands io{inputs, One(output), step.prepared};
  if (auto* concat = std::get_if<ConcatPlan>(&plan)) {  // Its kernel goes by the number of rows.
    concat->row_count = slice.size();
    return Host::Get().Select(plan, io.scalar()).Serial().Run(plan, io);
  }
  if (auto* reduce = std::get_if<ReducePlan>(&plan)) reduce->outer = slice.size();
  if (auto* product = std::get_if<MatMulPlan>(&plan)) product->m = slice.size();
  if (auto* norm = std::get_if<NormalizePlan>(&plan)) norm->rows = slice.size();
  if (Window* window = WindowOf(plan))
    inputs[0].offset += CutWindow(*window, slice) * window->channels * inputs[0].dtype.bytes;
  NestLoop loops[kMaxRowLoops];
  if (MapPlan* code = CodeOf(plan)) {
    code->loops = {loops, std::ranges::copy(code->loops, loops).out};
    loops[0].size = loops[0].size / rows * slice.size();
  }
  if (step.cpu_kernel) step.cpu_kernel->Serial().Run(plan, io);
}

}  // namespace opkiln
