#include "bindings/attrs.h"

#include <strings.h>

#include "bindings/arguments.h"
#include "bindings/arrays.h"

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

int64_t ToChoice(PyObject* object, const Param& param) {
  std::string listed;
  int64_t position = 0;
  for (std::string_view rest = param.choices; !rest.empty(); ++position) {
    const std::string word(rest.substr(0, rest.find(' ')));
    if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, word.c_str()) == 0)
      return position;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    listed.append(position == 0 ? "'" : rest.empty() ? " or '" : ", '").append(word).append("'");
  }
  Fail<ValueError>(param.name, " is ", Shown{object}, "; it must be ", listed);
}

Weights ToWeights(Call& call, PyObject* object) {
  RequireFewItems(object, "weights");
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
    const py::object steady = Steady(object);
    const std::span items(PySequence_Fast_ITEMS(steady.ptr()), Py_SIZE(steady.ptr()));
    if (std::ranges::all_of(items, [](PyObject* item) { return PyFloat_CheckExact(item); })) {
      const std::span<double> real = call.arena().New<double>(items.size());
      std::ranges::transform(items, real.begin(), PyFloat_AsDouble);
      return {real, {}};
    }
  }
  const py::object array = ToNumPy(object, "weights");
  const Tensor given = call.ViewOf(AsArray(array), "weights");
  const DType dtype = call.Native(given.dtype);
  Require<TypeError>(IsNumber(dtype) || dtype.scalar == ScalarType::kBool, "weights has dtype ",
                     dtype, "; it must hold numbers");
  Require<ValueError>(given.rank() == 1 && given.shape[0] <= kMaxItems, "weights has shape ",
                      given.shape, "; it must hold one number per array");
  if (!IsComplex(dtype)) return {ToDoubles(call, array), {}};
  return {ToDoubles(call, array.attr("real")), ToDoubles(call, array.attr("imag"))};
}

std::span<const double> ToSlopes(Call& call, PyObject* object) {
  if (PyFloat_CheckExact(object)) {
    const std::span<double> slope = call.arena().New<double>(1);
    slope[0] = PyFloat_AS_DOUBLE(object);
    return slope;
  }
  RequireFewItems(object, "alpha");
  const py::object array = ToNumPy(object, "alpha");
  const Tensor given = call.ViewOf(AsArray(array), "alpha");
  RequireReal(call.Native(given.dtype), "alpha");
  Require<ValueError>(
      given.rank() == 0 || (given.shape.back() == given.size() && given.size() <= kMaxItems),
      "alpha has shape ", given.shape, "; it must be one value, or one per index of the last axis");
  return ToDoubles(call, array);
}

double ToReal(Call& call, PyObject* object, const char* name) {
  if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
  RequireFewItems(object, name);
  const py::object array = ToNumPy(object, name);
  const Tensor given = call.ViewOf(AsArray(array), name);
  RequireReal(call.Native(given.dtype), name);
  Require<ValueError>(given.rank() == 0, name, " has shape ", given.shape,
                      "; it must be one value");
  return ToDoubles(call, array)[0];
}

Dims ToAxes(Call& call, PyObject* object, const char* name) {
  const std::span<PyObject* const> items =
      IsSingle(object) ? std::span(&object, 1) : ToItems(call, object, name, "integers", kMaxRank);
  const std::span<int64_t> axes = call.arena().New<int64_t>(items.size());
  for (int64_t i = 0; i < std::ssize(items); ++i) axes[i] = ToAxis(items[i], {name, i});
  return axes;
}

// As in NumPy, the widths broadcast to (rank, 2).
Dims ToPadWidths(Call& call, PyObject* object, int rank) {
  const std::span<int64_t> widths = call.arena().New<int64_t>(2 * static_cast<size_t>(rank));
  constexpr const char* kName = "pad_width";
  std::span<PyObject* const> rows(&object, 1);
  if (!IsSingle(object)) {
    const std::span<PyObject*> items = ToItems(call, object, kName, "integers or pairs", kMaxRank);
    if (items.empty() || !IsSingle(items[0])) rows = items;
  }
  const auto require = [&](bool fits) {
    Require<ValueError>(fits, "pad_width is ", Shown{object}, " but x has ", rank,
                        " axes; it must be a width, a pair, or one pair per axis");
  };
  require(rows.size() == 1 || 2 * rows.size() == widths.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const Dims pair = ToDims(call, rows[row], kName);
    require(pair.rank() == 1 || pair.rank() == 2);
    for (size_t i = 2 * row; i < widths.size(); i += 2 * rows.size()) {
      widths[i] = pair[0];
      widths[i + 1] = pair.back();
    }
  }
  return widths;
}

std::span<const std::byte> ToPadValues(Call& call, PyObject* object, const char* name, int rank,
                                       DType dtype) {
  const auto item_bytes = static_cast<size_t>(dtype.bytes);
  if (IsWeakScalar(object)) {
    // NumPy cannot make raw bytes from a number, not even from the default.
    const bool zeros = dtype.opaque != nullptr && DescrOf(dtype)->type_num == NPY_VOID &&
                       !PyDataType_HASFIELDS(DescrOf(dtype)) && PyObject_Not(object) == 1;
    if (zeros) return call.arena().Zeros(item_bytes);
    return {HostAddress(ToScalar(call, object, name, dtype)), item_bytes};
  }
  const py::object given = ToNumPy(object, name);
  call.TypeOf(PyArray_DESCR(AsArray(given)), name);
  PyObject* values = call.Keep(
      Blaming(name, [&] { return Helper("pad_values")(given, rank, AsHandle(DescrOf(dtype))); }));
  return {static_cast<const std::byte*>(PyArray_DATA(AsArray(values))), 2 * item_bytes * rank};
}

std::span<const std::byte> ToItem(Call& call, PyObject* object, const char* name, DType dtype) {
  if (!IsWeakScalar(object)) {
    const Dims shape = call.ViewOf(AsArray(call.Keep(ToNumPy(object, name))), name).shape;
    Require<ValueError>(shape.rank() == 0, name, " has shape ", shape, "; it must be one value");
  }
  return ToPadValues(call, object, name, 1, dtype).first(dtype.bytes);
}

}  // namespace

Attr ToAttr(Call& call, PyObject* object, const Param& param, const Arguments& args) {
  using enum Kind;
  const char* name = param.name;
  const Kind kind = param.kind;
  if (object == Py_None &&
      (kind == kOptionalInt || kind == kOptionalAxis || kind == kOptionalPair || kind == kAxes ||
       kind == kOptionalReal || kind == kOptionalDType || kind == kWeights)) {
    return std::monostate();
  }
  switch (kind) {
    case kInt:
    case kOptionalInt:
      return ToInt(object, name);
    case kFlag:
      return int64_t{ToFlag(object, name) ? 1 : 0};
    case kAxis:
    case kOptionalAxis:
      return ToAxis(object, name);
    case kAxes:
      return ToAxes(call, object, name);
    case kShape:
      return ToDims(call, object, name);
    case kCuts:
      if (IsSingle(object)) return ToInt(object, name);
      return Dims(ToInts(call, object, name, kMaxItems, Beyond::kSaturate));
    case kChoice:
      return ToChoice(object, param);
    case kItem:
      return ToItem(call, object, name, args.dtype);
    case kReal:
    case kOptionalReal:
      return ToReal(call, object, name);
    case kSlopes:
      return ToSlopes(call, object);
    case kWeights:
      return ToWeights(call, object);
    case kDType:
    case kOptionalDType:
      if (const std::optional<DType> dtype = ToDType(call, object)) return *dtype;
      Fail<TypeError>(name, " is None; it must be a dtype");
    case kPair:
    case kOptionalPair:
      return ToPair(call, object, name);
    case kPadding:
      return ToPadding(call, object);
    case kActivation:
      return static_cast<int64_t>(ToActivation(object));
    case kPadWidths:
      return ToPadWidths(call, object, args.inputs[0].rank());
    case kPadValues:
      return ToPadValues(call, object, name, args.inputs[0].rank(), args.dtype);
    default:
      throw std::logic_error(Join(name, " is not an attr"));
  }
}

}  // namespace opkiln
