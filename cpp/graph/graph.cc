#include "graph/graph.h"

namespace opkiln {

template <typename T>
std::span<const T> OwnedAttrs::Own(std::span<const T> items) {
  const auto list = std::make_shared<const std::vector<T>>(items.begin(), items.end());
  lists_.push_back(list);
  return *list;
}

OwnedAttrs::OwnedAttrs(Attrs attrs) : attrs_(attrs.begin(), attrs.end()) {
  for (Attr& attr : attrs_) {
    std::visit(
        [this]<typename T>(T& value) {
          if constexpr (std::is_same_v<T, Dims>) {
            value = Own(value.span());
          } else if constexpr (std::is_same_v<T, Weights>) {
            value = {Own(value.real), Own(value.imaginary)};
          } else if constexpr (requires { value.subspan(0); }) {
            value = Own(value);
          }
        },
        attr);
  }
}

OwnedAttrs OwnedAttrs::With(size_t index, const Attr& attr) const {
  std::vector<Attr> changed = attrs_;
  changed[index] = attr;
  return OwnedAttrs(changed);
}

bool Node::is_product() const {
  constexpr std::string_view kProducts[] = {"conv2d",
                                            "depthwise_conv2d",
                                            "linear",
                                            "matmul",
                                            "onnx.conv2d",
                                            "onnx.conv_transpose2d",
                                            "onnx.integer_conv2d",
                                            "onnx.integer_matmul",
                                            "onnx.block_matmul"};
  return op != nullptr && std::ranges::count(kProducts, std::string_view(op->name)) > 0;
}

std::vector<int> CountReads(const Graph& graph) {
  std::vector<int> reads(graph.constants.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.inputs) {
      if (value != kNoValue) ++reads[value];
    }
  }
  for (const ValueId value : graph.outputs) ++reads[value];
  return reads;
}

}  // namespace opkiln
