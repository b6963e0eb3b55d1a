// Exporters spell an activation out as a gate, such as erf, between two polynomials:
//
//   0.5 * x * (1 + erf(x / sqrt(2)))
//
// They associate those in many ways, so each is multiplied out before it is compared.
#include <cmath>
#include <numbers>

#include "graph/rewrite.h"

namespace opkiln {
namespace {

constexpr int kMaxDegree = 3;
constexpr int kMaxSpellingDepth = 6;

// The coefficient of x^i g^j, where g is the gate's output.
using Coefficients = std::array<std::array<double, 2>, kMaxDegree + 1>;

class Expansion {
 public:
  Expansion(const Graph& graph, const Links& links, ValueId x, ValueId gate)
      : graph_(graph), links_(links), x_(x), gate_(gate) {}

  // Whether `value` is that polynomial, to the precision of its constants.
  bool Is(ValueId value, const Coefficients& wanted) {
    const std::optional<Coefficients> found = Of(value, 0);
    for (size_t i = 0; found && i < 2 * wanted.size(); ++i) {
      const double want = wanted[i / 2][i % 2];
      if (!(std::abs((*found)[i / 2][i % 2] - want) <= tolerance_ * std::abs(want))) return false;
    }
    return found.has_value();
  }
  // The most axes that a constant had.
  int rank() const { return rank_; }

 private:
  static std::optional<Coefficients> Times(const Coefficients& a, const Coefficients& b) {
    Coefficients product{};
    for (size_t left = 0; left < 2 * a.size(); ++left) {
      for (size_t right = 0; right < 2 * b.size(); ++right) {
        const double term = a[left / 2][left % 2] * b[right / 2][right % 2];
        if (term == 0) continue;
        if (left / 2 + right / 2 > kMaxDegree || left % 2 + right % 2 > 1) return std::nullopt;
        product[left / 2 + right / 2][left % 2 + right % 2] += term;
      }
    }
    return product;
  }

  std::optional<double> Number(ValueId value) {
    const Constant* constant = graph_.ConstantAt(value);
    if (constant == nullptr || constant->dims().Product() != 1 ||
        !Holds(kReals, constant->dtype.scalar)) {
      return std::nullopt;
    }
    const int32_t bytes = IsFloat(constant->dtype) ? constant->dtype.bytes : 8;
    tolerance_ = std::max(tolerance_, bytes == 2 ? 2e-3 : bytes == 4 ? 5e-7 : 0);
    rank_ = std::max(rank_, constant->dims().rank());
    const double number = constant->ToDoubles()[0];
    // A term that vanishes would still turn an infinity into NaN.
    return number != 0 ? std::optional(number) : std::nullopt;
  }

  std::optional<Coefficients> Of(ValueId value, int depth) {
    if (value == x_) return Coefficients{{{0, 0}, {1, 0}}};
    if (value == gate_) return Coefficients{{{0, 1}}};
    if (const std::optional<double> number = Number(value)) return Coefficients{{{*number, 0}}};
    const Node* node = links_.ProducerOf(value);
    if (node == nullptr || !IsArithmetic(*node) || depth == kMaxSpellingDepth) return std::nullopt;
    std::optional<Coefficients> a = Of(node->inputs[0], depth + 1);
    if (!a) return std::nullopt;
    if (node->Is("onnx.divide") || node->Is("onnx.pow")) {
      const std::optional<double> number = Number(node->inputs[1]);
      if (number && node->Is("onnx.divide")) return Times(*a, {{{1 / *number, 0}}});
      const std::optional<Coefficients> square = Times(*a, *a);
      return number == 2 ? square : number == 3 && square ? Times(*square, *a) : std::nullopt;
    }
    const std::optional<Coefficients> b = Of(node->inputs[1], depth + 1);
    if (!b || node->Is("multiply")) return b ? Times(*a, *b) : b;
    for (size_t i = 0; i < 2 * a->size(); ++i) (*a)[i / 2][i % 2] += (*b)[i / 2][i % 2];
    return a;
  }

 public:
  static bool IsArithmetic(const Node& node) {
    return node.Is("add") || node.Is("multiply") || node.Is("onnx.divide") || node.Is("onnx.pow");
  }

 private:
  const Graph& graph_;
  const Links& links_;
  ValueId x_;
  ValueId gate_;
  double tolerance_ = 1e-15;
  int rank_ = 0;
};

struct SpelledActivation {
  const char* op;
  Coefficients before;  // The gate's input.
  Coefficients after;
  std::optional<int64_t> attr = std::nullopt;
};

std::optional<SpelledActivation> ActivationAround(const Graph& graph, const Node& gate) {
  constexpr Coefficients kPlain{{{0, 0}, {1, 0}}};
  constexpr Coefficients kGated{{{0, 0}, {0, 1}}};
  constexpr Coefficients kAveraged{{{0, 0}, {0.5, 0.5}}};
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (gate.Is("erf")) return {{"onnx.gelu", {{{0, 0}, {std::numbers::sqrt2 / 2, 0}}}, kAveraged}};
  if (gate.Is("tanh"))
    return {{"gelu", {{{0, 0}, {kSlope, 0}, {0, 0}, {kSlope * 0.044715, 0}}}, kAveraged, 1}};
  if (gate.Is("sigmoid")) return {{"onnx.silu", kPlain, kGated}};
  if (gate.Is("hard_sigmoid") &&
      Unpack<double, double>(gate.attrs.get()) == std::tuple(1.0 / 6, 0.5))
    return {{"hard_swish", kPlain, kGated}};
  if (gate.Is("clip") && ScalarAt(graph, gate.inputs[1]) == 0 &&
      ScalarAt(graph, gate.inputs[2]) == 6 && IsFloat(graph.constants[gate.inputs[1]].dtype))
    return {{"hard_swish", {{{3, 0}, {1, 0}}}, {{{0, 0}, {0, 1.0 / 6}}}}};
  return std::nullopt;
}

// `value`, and what it is computed from by arithmetic alone.
void ListSources(const Links& links, ValueId value, int depth, std::vector<ValueId>& sources) {
  if (std::ranges::count(sources, value) == 0) sources.push_back(value);
  const Node* node = links.ProducerOf(value);
  if (node == nullptr || !Expansion::IsArithmetic(*node) || depth == kMaxSpellingDepth) return;
  for (const ValueId input : node->inputs) ListSources(links, input, depth + 1, sources);
}

// Makes `last` give the activation of `x`. A constant of some rank has broadcast it to that.
void PutActivation(Graph& graph, const SpelledActivation& activation, ValueId x, int rank,
                   Node& gate, Node& last) {
  if (activation.attr) {
    const Attr attrs[] = {*activation.attr};
    Become(gate, activation.op, {x}, attrs);
  } else {
    Become(gate, activation.op, {x}, {});
  }
  if (rank == 0) return Become(last, activation.op, {x}, gate.attrs.get());
  Become(last, "onnx.expand", {gate.outputs[0], NewIntegers(graph, std::vector<int64_t>(rank, 1))},
         {});
}

}  // namespace

void FindActivations(Graph& graph) {
  const Links links(graph);
  for (Node& gate : graph.nodes) {
    const std::optional<SpelledActivation> activation = ActivationAround(graph, gate);
    if (!activation) continue;
    std::vector<ValueId> sources;
    ListSources(links, gate.inputs[0], 0, sources);
    for (const ValueId x : sources) {
      Expansion expansion(graph, links, x, gate.outputs[0]);
      if (!expansion.Is(gate.inputs[0], activation->before)) continue;
      Node* last = links.OnlyReaderOf(gate.outputs[0]);
      for (int depth = 0; last != nullptr && !expansion.Is(last->outputs[0], activation->after);) {
        const bool goes_on = Expansion::IsArithmetic(*last) && ++depth < kMaxSpellingDepth;
        last = goes_on ? links.OnlyReaderOf(last->outputs[0]) : nullptr;
      }
      if (last != nullptr) PutActivation(graph, *activation, x, expansion.rank(), gate, *last);
      break;
    }
  }
}

}  // namespace opkiln
