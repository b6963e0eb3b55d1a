#include "runtime/host.h"

#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/thread_pool.h"

namespace opkiln {
namespace {

std::string Describe(Tensors tensors, const char* plural) {
  constexpr size_t kMaxShown = 5;
  if (tensors.empty() || tensors.size() > kMaxShown) return Join(tensors.size(), " ", plural);
  std::string text;
  for (const Tensor& x : tensors) text += Join(text.empty() ? "" : ", ", x.dtype, x.shape);
  return text;
}

template <typename Refused>
[[gnu::always_inline]] inline const CpuTable::Candidate* SelectOrFail(const CpuTable& table,
                                                                      const CpuDevice& device,
                                                                      const Plan& plan,
                                                                      ScalarType scalar,
                                                                      Refused refused) {
  const CpuTable::Candidate* candidate = table.Select(device, plan, scalar, refused);
  if (candidate == nullptr) throw std::logic_error("no kernel accepts the plan");
  return candidate;
}

}  // namespace

Host::Host() : tables_(&SupportedSimdTables().front()) { cpu::RegisterKernels(table_); }

Host::Kernel Host::Select(const Plan& plan, ScalarType scalar) const {
  const CpuDevice cpu = device();
  return {cpu, SelectOrFail(table_, cpu, plan, scalar, [](const CpuTable::Candidate&, Refusal) {})};
}

std::string Host::Explain(const Plan& plan, const Operands& io) const {
  if (std::holds_alternative<CastPlan>(plan))
    return Join(kCastName, " on cpu: ", DescribeOperands(io));
  std::string refusals;
  const CpuTable::Candidate* chosen = SelectOrFail(
      table_, device(), plan, io.scalar(), [&](const CpuTable::Candidate& candidate, Refusal why) {
        refusals += Join("\n  ", candidate.name, " refused: ", why);
      });
  return Join(chosen->name, " on cpu (", isa(), "): ", DescribeOperands(io), refusals);
}

int Host::LimitThreads(int threads) {
  return std::exchange(own_threads, std::clamp(threads, 0, ThreadPool::kMaxThreads));
}

void Host::set_threads(int64_t threads) {
  Require<ValueError>(threads >= 1 && threads <= ThreadPool::kMaxThreads, "n is ", threads,
                      "; it must be from 1 to ", ThreadPool::kMaxThreads);
  threads_ = static_cast<int>(threads);
}

void Host::set_isa(std::string_view name) {
  for (const SimdTables& tables : SupportedSimdTables()) {
    if (name == tables.isa) {
      tables_ = &tables;
      return;
    }
  }
  Fail<ValueError>("this processor does not run '", name, "'");
}

std::vector<std::string> SupportedIsas() {
  std::vector<std::string> names;
  for (const SimdTables& tables : SupportedSimdTables()) names.emplace_back(tables.isa);
  return names;
}

std::string DescribeOperands(const Operands& io) {
  return Join(Describe(io.inputs, "inputs"), " -> ", Describe(io.outputs, "outputs"));
}

}  // namespace opkiln
