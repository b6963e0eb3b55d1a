// What the op table says about an op. The bindings read Python's arguments by it, and a node of a
// graph points to it.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <variant>

#include "kernels/context.h"
#include "ops/window.h"

namespace opkiln {

struct Weights {
  std::span<const double> real;
  std::span<const double> imaginary;  // Empty unless the weights were complex.
};

// An argument that is not an array. It owns nothing. None is std::monostate, and a flag or an enum
// is an integer.
using Attr = std::variant<std::monostate, int64_t, double, DType, Dims, Pair, Padding, Weights,
                          std::span<const double>, std::span<const std::byte>>;
using Attrs = std::span<const Attr>;

// How an argument is read, and what it becomes.
enum class Kind : uint8_t {
  // These become inputs. They come first.
  kArray,
  kOptionalArray,  // If it is None, it is absent, or at the end left out.
  kArrays,         // Any number of inputs.
  kBound,          // A host value, promoted with the array before it. If it is None, it is absent.
  kCondition,      // These three keep their own dtypes.
  kMask,           // If it is None, it is absent.
  kIndices,

  // The bindings act on these themselves.
  kOut,
  kResultDType,  // What the arrays are cast to.

  // These become attrs, in order.
  kInt,
  kOptionalInt,
  kFlag,
  kAxis,
  kOptionalAxis,
  kAxes,  // Dims, or None.
  kShape,
  kCuts,  // An integer, or Dims.
  kReal,
  kOptionalReal,
  kChoice,   // The position of a word among the param's choices.
  kItem,     // The bytes of one number, as the op's dtype.
  kSlopes,   // One double or more.
  kWeights,  // Or None.
  kDType,
  kOptionalDType,
  kPair,
  kOptionalPair,
  kPadding,
  kActivation,
  kPadWidths,  // Dims, with two for each axis.
  kPadValues,  // The bytes of one item, or of two for each axis.
};

struct Param {
  const char* name;
  Kind kind;
  const char* choices = nullptr;  // With spaces between them.
};

// How the dtypes of an op's arrays give the one that it computes in.
enum class Promotion : uint8_t {
  kNone,        // There is one array, and that is its dtype.
  kArithmetic,  // By NumPy's rules, with Python's numbers weak.
  kComparison,  // The same, but a Python integer need not fit.
  kLogical,     // None: each array keeps its dtype, and a Python number becomes a bool.
  kDivision,    // By NumPy's rules, and then integers become float64.
  kMath,        // The same, and then integers become the narrowest float that holds them.
  kConcat,      // As in NumPy's functions of these names.
  kStack,
};

// In a graph, the nodes that alone read a product: any additions, and then perhaps an activation.
// The op takes over as many as its kernel can, from the first on.
struct Followers {
  Tensors addends;
  Activation activation = Activation::kNone;
  size_t absorbed = 0;
};

// Stands for an optional input that is left out.
inline const Tensor kAbsent{nullptr, 0, {}, Dims(nullptr, -1), nullptr};
inline bool IsAbsent(const Tensor& x) { return x.rank() < 0; }

template <typename T>
T ValueOf(const Attr& attr, std::type_identity<T>) {
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    return static_cast<T>(std::get<int64_t>(attr));
  } else {
    return std::get<T>(attr);
  }
}
template <typename T>
std::optional<T> ValueOf(const Attr& attr, std::type_identity<std::optional<T>>) {
  if (const T* value = std::get_if<T>(&attr)) return *value;
  return std::nullopt;
}

// The first attrs, by their types: `const auto [axis, flag] = Unpack<int64_t, bool>(attrs);`
template <typename... Ts>
std::tuple<Ts...> Unpack(Attrs attrs) {
  return [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::tuple<Ts...>(ValueOf(attrs[kIndices], std::type_identity<Ts>())...);
  }(std::index_sequence_for<Ts...>());
}

struct Arguments {
  Tensors inputs;
  Attrs attrs;
  DType dtype;  // What the inputs are promoted to. The op converts those that have another.
  Followers* followers = nullptr;

  // Null if it is left out.
  const Tensor* Optional(size_t input) const {
    return input < inputs.size() && !IsAbsent(inputs[input]) ? &inputs[input] : nullptr;
  }
};

class MapCode;
struct MapValue;
struct MapArguments;
struct Terms;

// An op has one of `lower` and `emit`. Both make every check before they ask for an Output, and
// leave the op's name out of their messages.
struct OpDef {
  const char* name;
  std::span<const Param> params;  // Empty if only graphs have the op.
  Promotion promotion = Promotion::kNone;
  // Launches the op's kernels, and returns its results.
  Tensors (*lower)(Context& ctx, const Arguments& args) = nullptr;
  // Appends an elementwise op's instructions, so that a graph can run several ops in one pass.
  MapValue (*emit)(MapCode& code, const MapArguments& args) = nullptr;
  // A reduction has this beside `lower`, so that a graph can compute its operand in the same pass.
  Tensor (*reduce)(const Terms& terms, Attrs attrs) = nullptr;
  bool returns_list = false;
};

// It copies field by field: a wide copy of what was just written piecemeal would stall.
[[gnu::always_inline]] inline Tensors Results(Context& ctx, const Tensor& result) {
  const std::span<Tensor> copy = ctx.arena().New<Tensor>(1);
  copy[0] = {result.buffer,
             result.offset,
             {result.dtype.scalar, result.dtype.bytes, result.dtype.opaque},
             {result.shape.data(), result.rank()},
             result.strides};
  return copy;
}

Tensors Lower(Context& ctx, const OpDef& op, const Arguments& args);

// Every op, of all families.
std::span<const OpDef* const> AllOps();
// It must exist.
const OpDef& FindOp(std::string_view name);

}  // namespace opkiln
