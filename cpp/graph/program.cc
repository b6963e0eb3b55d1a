#include "graph/program.h"

#include "graph/cache_lock.h"
#include "graph/rewrite.h"

namespace opkiln {

Program::Program(Graph graph, gpu::Accelerator* device)
    : inputs_(graph.inputs), device_(device), graph_(std::make_shared<Graph>(std::move(graph))) {}

std::string Program::KeyOf(Tensors inputs) const {
  std::string key;
  const auto append = [&](const void* data, int64_t bytes) {
    if (bytes > 0) key.append(static_cast<const char*>(data), bytes);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    const int64_t head[] = {static_cast<int64_t>(x.dtype.scalar) << 8 | x.rank(),
                            reinterpret_cast<intptr_t>(x.dtype.opaque)};
    append(head, sizeof(head));
    append(x.shape.data(), x.rank() * int64_t{sizeof(int64_t)});
    if (inputs_[i].is_setting) append(HostAddress(x), x.bytes());
  }
  return key;
}

std::shared_ptr<const Schedule> Program::Find(Tensors inputs) {
  const std::string key = KeyOf(inputs);
  const auto lock = LockCaches();
  for (auto entry = schedules_.begin(); entry != schedules_.end(); ++entry) {
    if (entry->first != key) continue;
    schedules_.splice(schedules_.begin(), schedules_, entry);
    return entry->second;
  }
  return nullptr;
}

std::shared_ptr<const Graph> Program::Rewritten(Budget& budget) {
  std::shared_ptr<const Graph> original;
  {
    const auto lock = LockCaches();
    if (is_rewritten_) return graph_;
    original = graph_;
  }
  const auto rewritten = std::make_shared<const Graph>(Rewrite(*original, budget));
  const auto lock = LockCaches();
  if (!std::exchange(is_rewritten_, true)) graph_ = rewritten;
  return graph_;
}

std::shared_ptr<const Schedule> Program::Plan(Tensors inputs, Budget budget) {
  // Another thread may change a setting meanwhile, and the key must be true of the schedule.
  std::vector<Tensor> steady(inputs.begin(), inputs.end());
  std::deque<Constant> copies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i].is_setting) continue;
    const Constant& copy = copies.emplace_back(Constant::CopyOf(inputs[i], inputs[i].dtype));
    steady[i] = copy.At(copy.storage->held());
  }
  decltype(schedules_) entries;
  auto schedule = std::make_shared<const Schedule>(*Rewritten(budget), steady, device_, budget);
  ++plan_count_;
  entries.emplace_back(KeyOf(steady), schedule);

  // The oldest is destroyed with `entries`, after the lock.
  const auto lock = LockCaches();
  schedules_.splice(schedules_.begin(), entries);
  if (schedules_.size() > kMaxSchedules)
    entries.splice(entries.begin(), schedules_, std::prev(schedules_.end()));
  return schedule;
}

}  // namespace opkiln
