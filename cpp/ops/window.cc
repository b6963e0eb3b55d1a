#include "ops/window.h"

#include <algorithm>

namespace opkiln {
namespace {

// Leaves room for the sums and differences of positions that the kernels take.
constexpr int64_t kMaxCells = int64_t{1} << 60;
// Windows that can miss the input are checked one by one, before anything is allocated.
constexpr int64_t kMaxCheckedWindows = int64_t{1} << 24;
constexpr const char* kAxisNames[] = {"height", "width"};

Dims AsDims(const Pair& pair) { return {pair.data(), 2}; }

WindowAxis MakeAxis(int i, int64_t input, int64_t size, const Sliding& sliding) {
  WindowAxis axis{.input = input,
                  .output = 0,
                  .size = size,
                  .stride = std::min(sliding.stride[i], 4 * kMaxCells),
                  .dilation = size == 1 ? 1 : sliding.dilation[i],
                  .before = sliding.padding.before[i],
                  .after = sliding.padding.after[i]};
  int64_t reach = 0;
  Require<ValueError>(!__builtin_mul_overflow(size - 1, axis.dilation, &reach) &&
                          std::max({reach, input, axis.before, axis.after}) <= kMaxCells,
                      "a ", kAxisNames[i], " of ", input, " with a window of ", size, ", dilation ",
                      axis.dilation, " and padding (", axis.before, ", ", axis.after,
                      ") is too large");

  if (sliding.padding.same) {
    axis.output = CeilDiv(input, axis.stride);
    const int64_t total = std::max<int64_t>(axis.Start(axis.output - 1) + axis.extent() - input, 0);
    axis.before = total / 2;
    axis.after = total - axis.before;
  } else {
    const int64_t room = input + axis.before + axis.after - axis.extent();
    axis.output = room < 0 ? 0 : room / axis.stride + 1;
    const bool ragged = room < 0 ? room > -axis.stride : room % axis.stride != 0;
    if (sliding.ceil_mode && ragged && axis.Start(axis.output) < input) ++axis.output;
  }
  Require<ValueError>(axis.output > 0, "a window of ", size, " with dilation ", axis.dilation,
                      " does not fit the ", kAxisNames[i], " of x, which is ", input,
                      " with padding (", axis.before, ", ", axis.after, ")");
  if (axis.output == 1) axis.stride = 1;
  return axis;
}

}  // namespace

void RequireImages(const Tensor& x) {
  Require<ValueError>(x.rank() == 4, "x has shape ", x.shape,
                      "; it must be (batch, height, width, channels)");
}

Window MakeWindow(const Tensor& x, Pair size, const char* what, const Sliding& sliding) {
  const auto require_positive = [](const Pair& pair, const char* name) {
    Require<ValueError>(pair[0] > 0 && pair[1] > 0, name, " is ", AsDims(pair),
                        "; it must be positive");
  };
  require_positive(size, what);
  require_positive(sliding.stride, "stride");
  require_positive(sliding.dilation, "dilation");
  const auto& [same, before, after] = sliding.padding;
  Require<ValueError>(std::min({before[0], before[1], after[0], after[1]}) >= 0, "padding is ((",
                      before[0], ", ", after[0], "), (", before[1], ", ", after[1],
                      ")); it cannot be negative");
  return {.batch = x.shape[0],
          .rows = MakeAxis(0, x.shape[1], size[0], sliding),
          .columns = MakeAxis(1, x.shape[2], size[1], sliding),
          .channels = x.shape[3]};
}

Window ForKernels(Window window) {
  const WindowAxis& columns = window.columns;
  if (columns.input == 1 && columns.output == 1 && columns.size == 1 && columns.before == 0)
    std::swap(window.rows, window.columns);
  return window;
}

void RequireInputInEachWindow(const Window& window) {
  for (int i = 0; i < 2; ++i) {
    const WindowAxis& axis = i == 0 ? window.rows : window.columns;
    const auto require = [&](int64_t o) {
      Require<ValueError>(axis.Taps(o).size() > 0, "window ", o, " along the ", kAxisNames[i],
                          " holds no cell of x: the ", kAxisNames[i], " is ", axis.input,
                          ", the window ", axis.size, ", dilation ", axis.dilation,
                          " and padding (", axis.before, ", ", axis.after, ")");
    };
    require(0);
    require(axis.output - 1);
    if (axis.dilation <= axis.input) continue;
    // The input can fall between two taps. Only `input` phases of the window hit it, so one more
    // window than that shows either a miss or the whole cycle.
    const int64_t checked = std::min(axis.output - 1, axis.input);
    Require<ValueError>(checked <= kMaxCheckedWindows, "a ", kAxisNames[i], " of ", axis.input,
                        " with dilation ", axis.dilation, " is too large: where the dilation ",
                        "exceeds it, the limit is ", kMaxCheckedWindows);
    for (int64_t o = 1; o <= checked; ++o) require(o);
  }
}

Dims OutputShape(Arena& arena, const Window& window, int64_t channels) {
  const int64_t shape[] = {window.batch, window.rows.output, window.columns.output, channels};
  return arena.Copy(std::span<const int64_t>(shape));
}

}  // namespace opkiln
