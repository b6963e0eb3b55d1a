#include <strings.h>

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

Pair ToPair(Call& call, PyObject* object, const char* name) {
  if (IsSingle(object)) {
    const int64_t both = ToInt(object, name);
    return {both, both};
  }
  const Dims pair = ToInts(call, object, name, kMaxRank);
  Require<ValueError>(pair.rank() == 2, name, " is ", pair, "; it must be an integer or a pair");
  return {pair[0], pair[1]};
}

bool IsWord(PyObject* text, std::string_view word) {
  return PyUnicode_IS_ASCII(text) && PyUnicode_GET_LENGTH(text) == std::ssize(word) &&
         strncasecmp(static_cast<const char*>(PyUnicode_DATA(text)), word.data(), word.size()) == 0;
}

Padding ToPadding(Call& call, PyObject* object) {
  constexpr const char* kForms =
      "; it must be 'valid', 'same', an integer, (height, width) or ((top, bottom), (left, right))";
  if (PyUnicode_Check(object)) {
    const bool same = IsWord(object, "same");
    Require<ValueError>(same || IsWord(object, "valid"), "padding is ", Shown{object}, kForms);
    return {.same = same};
  }
  if (IsSingle(object)) {
    Require<TypeError>(PyIndex_Check(object) != 0, "padding is ", Shown{object}, kForms);
    const Pair all = ToPair(call, object, "padding");
    return {.before = all, .after = all};
  }
  const std::span<PyObject*> axes = ToItems(call, object, "padding", "integers or pairs", kMaxRank);
  Require<ValueError>(axes.size() == 2, "padding is ", Shown{object}, kForms);
  const Pair rows = ToPair(call, axes[0], "padding");
  const Pair columns = ToPair(call, axes[1], "padding");
  return {.before = {rows[0], columns[0]}, .after = {rows[1], columns[1]}};
}

Sliding ToSliding(Call& call, PyObject* stride, PyObject* padding, PyObject* dilation) {
  return {.stride = ToPair(call, stride, "stride"),
          .dilation = ToPair(call, dilation, "dilation"),
          .padding = ToPadding(call, padding)};
}

Activation ToActivation(PyObject* object) {
  if (object == Py_None) return Activation::kNone;
  if (PyUnicode_Check(object)) {
    if (PyUnicode_CompareWithASCIIString(object, "relu") == 0) return Activation::kRelu;
    if (PyUnicode_CompareWithASCIIString(object, "relu6") == 0) return Activation::kRelu6;
    if (PyUnicode_CompareWithASCIIString(object, "hard_swish") == 0) return Activation::kHardSwish;
  }
  Require<TypeError>(AsStandIn(object) == nullptr, "activation is a stand-in");
  Fail<ValueError>("activation is ", Shown{object},
                   "; it must be None, 'relu', 'relu6' or 'hard_swish'");
}

// (x, window, stride, padding, dilation, ceil_mode, the flag that chose `kind`, out)
void RunPool(Call& call, Arguments args, PoolKind kind) {
  const Tensor x = ToTensor(call, args[0], "x");
  const Pair size = ToPair(call, args[1], "window");
  Sliding sliding = ToSliding(call, args[2] == Py_None ? args[1] : args[2], args[3], args[4]);
  sliding.ceil_mode = ToFlag(args[5], "ceil_mode");
  SetOut(call, args[7]);
  Pool(call, x, kind, size, sliding, call.Native(x.dtype));
}

PyObject* CallMaxPool(Call& call, Arguments args) {
  const bool indices = ToFlag(args[6], "return_indices");
  RunPool(call, args, indices ? PoolKind::kMaxAndIndices : PoolKind::kMax);
  return indices ? call.ResultPair() : call.Result();
}

PyObject* CallAvgPool(Call& call, Arguments args) {
  const bool with_pad = ToFlag(args[6], "count_include_pad");
  RunPool(call, args, with_pad ? PoolKind::kAverageWithPad : PoolKind::kAverage);
  return call.Result();
}

// (x, weights, bias, ...)
Promoted ToFilterOperands(Call& call, Arguments args) {
  constexpr const char* kNames[] = {"x", "weights", "bias"};
  return ToOperands(call, {args, args[2] == Py_None ? 2U : 3U}, kNames);
}

// (x, weights, bias, stride, padding, dilation, activation, out)
PyObject* CallDepthwise(Call& call, Arguments args) {
  const auto [operands, dtype] = ToFilterOperands(call, args);
  const Sliding sliding = ToSliding(call, args[3], args[4], args[5]);
  SetOut(call, args[7]);
  DepthwiseConv(call, operands, sliding, ToActivation(args[6]), dtype);
  return call.Result();
}

// (x, weights, bias, stride, padding, dilation, groups, activation, out)
PyObject* CallConv(Call& call, Arguments args) {
  const auto [operands, dtype] = ToFilterOperands(call, args);
  const Sliding sliding = ToSliding(call, args[3], args[4], args[5]);
  SetOut(call, args[8]);
  Conv(call, operands, sliding, ToInt(args[6], "groups"), ToActivation(args[7]), dtype);
  return call.Result();
}

// (x, weights, bias, activation, out)
PyObject* CallLinear(Call& call, Arguments args) {
  const auto [operands, dtype] = ToFilterOperands(call, args);
  SetOut(call, args[4]);
  Linear(call, operands, ToActivation(args[3]), dtype);
  return call.Result();
}

}  // namespace

void DefineWindowOps(py::module_& module) {
  DefineOp<CallMaxPool, 8>(module, "max_pool2d");
  DefineOp<CallAvgPool, 8>(module, "avg_pool2d");
  DefineOp<CallDepthwise, 8>(module, "depthwise_conv2d");
  DefineOp<CallConv, 9>(module, "conv2d");
  DefineOp<CallLinear, 5>(module, "linear");
}

}  // namespace opkiln
