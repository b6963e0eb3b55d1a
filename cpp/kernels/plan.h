#pragma once

#include <variant>

#include "core/tensor.h"
#include "kernels/add_n.h"
#include "kernels/attention.h"
#include "kernels/gather.h"
#include "kernels/map.h"
#include "kernels/matmul.h"
#include "kernels/movement.h"
#include "kernels/normalize.h"
#include "kernels/quantized.h"
#include "kernels/reduce.h"
#include "kernels/resample.h"
#include "kernels/scatter.h"
#include "kernels/softmax.h"
#include "kernels/window.h"

namespace opkiln {

// What a kernel is to do: sizes and scalars, never a tensor's address. Its lists live in the
// context's arena.
using Plan = std::variant<FillPlan, CopyPlan, CastPlan, ConcatPlan, SplitPlan, AddNPlan,
                          SoftmaxPlan, PoolPlan, DepthwisePlan, ConvPlan, MapPlan, GatherPlan,
                          ReducePlan, MatMulPlan, ScanPlan, TopKPlan, NormalizePlan, AttentionPlan,
                          ResamplePlan, ScatterPlan, IntegerConvPlan, BlockMatMulPlan>;

// The tensors of one launch. A kernel takes their addresses from here and all else from its plan.
struct Operands {
  Tensors inputs;
  Tensors outputs;
  // What the kernel's Prepare made of input 1, which it then does not read. May be null.
  const void* prepared = nullptr;

  // The type that selects the kernel.
  ScalarType scalar() const { return (inputs.empty() ? outputs : inputs)[0].dtype.scalar; }
};

}  // namespace opkiln
