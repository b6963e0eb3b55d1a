#include "graph/planner.h"

#include "ops/copy.h"
#include "ops/map.h"
#include "ops/reduce.h"

namespace opkiln {
namespace {

template <typename Body>
auto Blamed(const Node& node, Body body) {
  try {
    return body();
  } catch (const std::runtime_error&) {
    RethrowFrom(node.label);
  }
}

// Without the prefix that some ops have in the table.
std::string_view ShortName(const Node& node) {
  const std::string_view name = node.op->name;
  return name.substr(name.find('.') + 1);
}

// dtype_of(i) gives that of input i.
template <typename DTypeOfInput>
DType TypeOfNode(const Node& node, DTypeOfInput dtype_of) {
  if (node.dtype) return *node.dtype;
  const DType first = dtype_of(node.typed_inputs.first);
  const int64_t last = std::min(node.typed_inputs.last, std::ssize(node.inputs));
  for (int64_t i = node.typed_inputs.first + 1; i < last; ++i) {
    if (node.inputs[i] == kNoValue) continue;
    Require<TypeError>(dtype_of(i) == first, "the inputs have different dtypes: ", first, ", ",
                       dtype_of(i));
  }
  return first;
}

Tensor RequireTensor(const Tensor& x) {
  Require<TypeError>(IsAbsent(x) || x.dtype != kObjectType,
                     "a sequence, an optional or a string stands where a tensor of numbers must");
  return x;
}

// It keeps the order of the axes in memory.
Tensor Converted(Context& ctx, const Tensor& x, DType dtype) {
  MapCode code(ctx);
  return code.Launch(code.Cast(code.Input(x, x.dtype), dtype.scalar), x.shape);
}

// The position among `nodes` of the one that computes `value`, or their number.
size_t ProducerAmong(std::span<const Node* const> nodes, ValueId value) {
  return std::ranges::find(nodes, value, [](const Node* node) { return node->outputs[0]; }) -
         nodes.begin();
}

}  // namespace

void RethrowFrom(std::string_view label) {
  if (label.empty()) throw;
  try {
    throw;
  } catch (const TypeError& error) {
    Fail<TypeError>(label, ": ", error.what());
  } catch (const ValueError& error) {
    Fail<ValueError>(label, ": ", error.what());
  } catch (const IndexError& error) {
    Fail<IndexError>(label, ": ", error.what());
  } catch (const MemoryError& error) {
    Fail<MemoryError>(label, ": ", error.what());
  } catch (const AxisError& error) {
    Fail<ValueError>(label, ": axis ", error.axis, " is out of bounds for ", error.rank,
                     " dimensions");
  }
}

const Tensor& Planner::Get(ValueId value) {
  if (value == kNoValue) return kAbsent;
  if (values_[value] == nullptr) Set(value, ctx_.NewConstant(graph_.constants[value]));
  return *values_[value];
}

void Planner::Set(ValueId value, const Tensor& x) {
  if (value != kNoValue) values_[value] = Results(ctx_, x).data();
}

std::span<Tensor> Planner::InputsOf(const Node& node) {
  const std::span<Tensor> inputs = ctx_.arena().New<Tensor>(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = RequireTensor(Get(node.inputs[i]));
  return inputs;
}

void Planner::Lower(const Node& node, bool evaluates) {
  evaluates = evaluates || node.needs_values;
  if (node.is_elementwise()) return LowerChain({&node, 1}, evaluates);
  if (node.callee) return LowerCall(node, *node.callee, evaluates);
  if (node.choose) return LowerChosen(node, evaluates);
  if (!node.members.empty()) {
    if (node.members[0].is_elementwise()) return LowerChain(node.members, evaluates);
    return LowerProduct(node.members, node.activation, evaluates);
  }
  if (RunsWidened(node)) return LowerProduct({&node, 1}, Activation::kNone, evaluates);
  Blamed(node, [&] {
    if (node.foreign) return LowerForeign(node);
    const PlanningContext::Mark mark = ctx_.mark();
    const Tensors results = LowerOp(node, nullptr);
    for (size_t i = 0; i < node.outputs.size(); ++i) Set(node.outputs[i], results[i]);
    ctx_.EvaluateIfKnown(mark, evaluates);
    ctx_.Name(mark, ShortName(node), node.label);
  });
}

// The CPU has no arithmetic in the half types. So a model's product with constant weights takes and
// gives float32, and its result is rounded only for other ops.
bool Planner::RunsWidened(const Node& node) {
  const Constant* weights = node.inputs.size() > 1 ? graph_.ConstantAt(node.inputs[1]) : nullptr;
  return ctx_.is_for_cpu && !graph_.keeps_eager_bits && weights != nullptr &&
         IsHalf(weights->dtype) && node.is_product();
}

Tensor Planner::Widened(ValueId value) {
  if (const auto found = unrounded_.find(value); found != unrounded_.end()) return found->second;
  const Tensor& x = Get(value);
  return graph_.ConstantAt(value) != nullptr ? Dense(ctx_, x, AccumulatorOf(x.dtype))
                                             : Converted(ctx_, x, AccumulatorOf(x.dtype));
}

Tensors Planner::LowerOp(const Node& node, Followers* followers) {
  const std::span<Tensor> inputs = InputsOf(node);
  DType dtype = TypeOfNode(node, [&](int64_t i) { return inputs[i].dtype; });
  if (RunsWidened(node)) {
    inputs[0] = Widened(node.inputs[0]);
    dtype = inputs[0].dtype;
  }
  return node.op->lower(ctx_, {inputs, node.attrs.get(), dtype, followers});
}

void Planner::LowerCall(const Node& node, const Graph& callee, bool evaluates) {
  std::vector<const Tensor*> values(callee.constants.size());
  Planner inner(callee, ctx_, values);
  for (size_t i = 0; i < callee.inputs.size(); ++i)
    inner.Set(callee.inputs[i].value, Get(node.inputs[i]));
  // A callee's own precision holds, but within an exact graph.
  const Precision outer = ctx_.precision;
  if (outer != Precision::kExact && callee.precision != Precision::kDefault)
    ctx_.precision = callee.precision;
  for (const Node& step : callee.nodes) inner.Lower(step, evaluates);
  ctx_.precision = outer;
  for (size_t i = 0; i < node.outputs.size(); ++i)
    Set(node.outputs[i], inner.Get(callee.outputs[i]));
}

void Planner::LowerChosen(const Node& node, bool evaluates) {
  const PlanningContext::Mark mark = ctx_.mark();
  Blamed(node, [&] {
    LowerCall(node, *ctx_.chosen.emplace_back(node.choose(KnownOf(node), ctx_.budget())),
              evaluates);
  });
  ctx_.Label(mark, node.label);
}

std::vector<std::optional<Constant>> Planner::KnownOf(const Node& node) {
  std::vector<std::optional<Constant>> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = Get(node.inputs[i]);
    if (!IsAbsent(x)) inputs[i] = Constant::Of(BufferOf(x).storage, x);
  }
  return inputs;
}

void Planner::LowerForeign(const Node& node) {
  ctx_.budget().SpendAny();
  const std::vector<Constant> results = node.foreign(KnownOf(node));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    Set(node.outputs[i], ctx_.NewConstant(results.at(i)));
}

// The product takes over what it can of its followers, and the rest run after it.
void Planner::LowerProduct(std::span<const Node> group, Activation activation, bool evaluates) {
  const Node& product = group[0];
  const std::span<const Node> later = group.subspan(1);
  const DType dtype = product.dtype.value_or(Get(product.inputs[0]).dtype);
  const bool is_widened = RunsWidened(product);
  const PlanningContext::Mark mark = ctx_.mark();
  const std::span<Tensor> addends = ctx_.arena().New<Tensor>(later.size());
  Followers followers;
  for (size_t i = 0; i < later.size() && later[i].dtype.value_or(dtype) == dtype; ++i) {
    if (!later[i].Is("add")) {
      followers.activation = activation;
      break;
    }
    const ValueId addend = later[i].inputs[later[i].inputs[0] == group[i].outputs[0] ? 1 : 0];
    if (is_widened && Get(addend).dtype != dtype) break;
    addends[i] = is_widened ? Widened(addend) : Get(addend);
    followers.addends = addends.first(i + 1);
  }

  Blamed(product, [&] {
    const Tensor result = LowerOp(product, &followers)[0];
    const ValueId value = group[followers.absorbed].outputs[0];
    if (is_widened) unrounded_.emplace(value, result);
    Set(value, is_widened ? Converted(ctx_, result, dtype) : result);
    ctx_.EvaluateIfKnown(mark, evaluates);
  });
  std::string name(ShortName(product));
  for (const Node& node : later.first(followers.absorbed)) (name += '+') += ShortName(node);
  ctx_.Name(mark, name, product.label);
  if (followers.absorbed < later.size()) LowerChain(later.subspan(followers.absorbed), evaluates);
}

// Elementwise nodes run as one pass, but for those with smaller results than the last: inside the
// pass, each of their elements would be computed many times.
void Planner::LowerChain(std::span<const Node> chain, bool evaluates) {
  Arena& arena = ctx_.arena();
  const Node* reduction = chain.back().is_reduction() ? &chain.back() : nullptr;
  if (reduction != nullptr) chain = chain.first(chain.size() - 1);
  const std::span<const Node*> nodes = arena.New<const Node*>(chain.size());
  const std::span<Dims> shapes = arena.New<Dims>(chain.size());
  for (size_t i = 0; i < chain.size(); ++i) {
    const Node& node = *(nodes[i] = &chain[i]);
    Blamed(node, [&] {
      Dims operands[kMaxArity];
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        const size_t producer = ProducerAmong(nodes.first(i), node.inputs[k]);
        operands[k] = producer < i ? shapes[producer] : RequireTensor(Get(node.inputs[k])).shape;
      }
      shapes[i] = CommonShape(arena, *node.op, {operands, node.inputs.size()});
      CheckedBytes(shapes[i], 1);
      if (node.keeps_shape) {
        Require<ValueError>(shapes[i] == operands[0], "an input of shape ", operands[1],
                            " does not broadcast to ", operands[0]);
      }
    });
  }

  size_t count = 0;
  for (size_t i = 0; i < chain.size(); ++i) {
    if (shapes[i].Product() < shapes.back().Product()) {
      TryOnePass(nodes.subspan(i, 1), shapes.subspan(i, 1), evaluates);
    } else {
      nodes[count] = nodes[i];
      shapes[count++] = shapes[i];
    }
  }
  // Code that outgrows one launch sheds its first nodes.
  for (size_t i = 0;
       !TryOnePass(nodes.first(count).subspan(i), shapes.subspan(i), evaluates, reduction); ++i)
    TryOnePass(nodes.subspan(i, 1), shapes.subspan(i, 1), evaluates);
}

bool Planner::TryOnePass(std::span<const Node* const> nodes, std::span<const Dims> shapes,
                         bool evaluates, const Node* reduction) {
  const PlanningContext::Mark mark = ctx_.mark();
  MapCode code(ctx_);
  struct Known {
    ValueId value;
    MapValue in_code;
    Dims shape;
  };
  ArenaList<Known> known;
  const auto operand = [&](ValueId value, std::optional<DType> fallback) {
    const auto found = std::ranges::find(known.items(), value, &Known::value);
    if (found != known.items().end()) return *found;
    const Tensor& x = Get(value);
    known.Append(ctx_.arena(), {value, code.Input(x, fallback.value_or(x.dtype)), x.shape});
    return known.items().back();
  };

  std::string name;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    Blamed(node, [&] {
      MapValue in[kMaxArity];
      for (size_t k = 0; k < node.inputs.size(); ++k)
        in[k] = operand(node.inputs[k], node.dtype).in_code;
      const MapArguments args{.in = {in, node.inputs.size()},
                              .attrs = node.attrs.get(),
                              .dtype = TypeOfNode(node, [&](int64_t k) { return in[k].dtype(); }),
                              .first_shape = operand(node.inputs[0], node.dtype).shape};
      const MapValue result = node.op->emit(code, args);
      known.Append(ctx_.arena(), {node.outputs[0], result, shapes[i]});
    });
    (name += i > 0 ? "+" : "") += ShortName(node);
  }
  if (reduction != nullptr ? !code.has_spare_room() : code.overflowed()) return false;

  const Node& last = reduction != nullptr ? *reduction : *nodes.back();
  if (reduction != nullptr) (name += '+') += ShortName(last);
  Blamed(last, [&] {
    const Terms terms{code, known.items().back().in_code, shapes[nodes.size() - 1]};
    Set(last.outputs[0], reduction != nullptr ? last.op->reduce(terms, last.attrs.get())
                                              : code.Launch(terms.value, terms.shape));
    ctx_.EvaluateIfKnown(mark, evaluates);
  });
  ctx_.Name(mark, name, last.label);
  return true;
}

}  // namespace opkiln
