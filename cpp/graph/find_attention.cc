// softmax(scale * q @ k + mask) @ v, where the scale may be in parts, the mask may be a Where, and
// PyTorch's guard against NaN may follow the softmax.
#include <cmath>

#include "graph/rewrite.h"
#include "ops/onnx/attention.h"

namespace opkiln {
namespace {

class AttentionFinder {
 public:
  explicit AttentionFinder(Graph& graph)
      : graph_(graph), links_(graph), reads_(CountReads(graph)) {}

  void TryAt(Node& last) const {
    if (!last.Is("matmul") || last.inputs.size() > 2) return;
    const Node* softmax = Private(last.inputs[0]);
    const bool is_guarded = softmax != nullptr && IsGuard(*softmax);
    if (is_guarded) softmax = links_.ProducerOf(softmax->inputs[2]);
    if (softmax == nullptr || !softmax->Is("onnx.softmax")) return;
    const std::optional<Scores> scores = MaskedScores(softmax->inputs[0]);
    if (!scores) return;

    double scale = scores->scale;
    const ValueId q = Unscaled(scores->product->inputs[0], scale);
    const ValueId k = Unscaled(scores->product->inputs[1], scale);
    if (!std::isnormal(static_cast<float>(scale))) return;
    const Attr attrs[] = {softmax->attrs.get()[0],
                          softmax->attrs.get()[1],
                          scale,
                          static_cast<int64_t>(scores->masking),
                          scores->masked_score,
                          int64_t{is_guarded ? 1 : 0}};
    Become(last, "onnx.attention", {q, k, last.inputs[1], scores->mask}, attrs);
    last.typed_inputs = {0, 3};
  }

 private:
  struct Scores {
    const Node* product;
    double scale = 1;
    onnx::Masking masking = onnx::Masking::kNone;
    ValueId mask = kNoValue;
    double masked_score = -INFINITY;
  };

  // The node that computes a value which is read just once.
  const Node* Private(ValueId value) const {
    return reads_[value] == 1 ? links_.ProducerOf(value) : nullptr;
  }

  // where(isnan(p), 0, p)
  bool IsGuard(const Node& node) const {
    if (!node.Is("where") || ScalarAt(graph_, node.inputs[1]) != 0) return false;
    const Node* test = Private(node.inputs[0]);
    return test != nullptr && test->Is("isnan") && test->inputs[0] == node.inputs[2] &&
           reads_[node.inputs[2]] == 2;
  }

  // What `value` was before it was scaled by constants, which go into `scale`.
  ValueId Unscaled(ValueId value, double& scale) const {
    while (const Node* node = Private(value)) {
      const bool divides = node->Is("onnx.divide");
      if (!divides && !node->Is("multiply")) break;
      const size_t constant = !divides && ScalarAt(graph_, node->inputs[0]) ? 0 : 1;
      const std::optional<double> factor = ScalarAt(graph_, node->inputs[constant]);
      if (!factor) break;
      scale = divides ? scale / *factor : scale * *factor;
      value = node->inputs[1 - constant];
    }
    return value;
  }

  std::optional<Scores> PlainScores(ValueId value) const {
    double scale = 1;
    const Node* product = Private(Unscaled(value, scale));
    if (product == nullptr || !product->Is("matmul") || product->inputs.size() > 2)
      return std::nullopt;
    return Scores{product, scale};
  }

  std::optional<Scores> MaskedScores(ValueId value) const {
    using enum onnx::Masking;
    const Node* node = Private(value);
    if (node == nullptr || !(node->Is("add") || node->Is("where"))) return PlainScores(value);
    const std::span<const ValueId> pair = std::span(node->inputs).last(2);
    for (size_t i = 0; i < 2; ++i) {
      std::optional<Scores> scores = PlainScores(pair[i]);
      if (scores && node->Is("add")) return {{scores->product, scores->scale, kAdds, pair[1 - i]}};
      const std::optional<double> otherwise = ScalarAt(graph_, pair[1 - i]);
      if (scores && otherwise) {
        return {{scores->product, scores->scale, i == 0 ? kKeepsIfTrue : kKeepsIfFalse,
                 node->inputs[0], *otherwise}};
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const Links links_;
  const std::vector<int> reads_;
};

}  // namespace

void FindAttention(Graph& graph) {
  const AttentionFinder finder(graph);
  for (Node& node : graph.nodes) finder.TryAt(node);
}

}  // namespace opkiln
