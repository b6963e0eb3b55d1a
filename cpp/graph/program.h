#pragma once

#include <list>

#include "graph/schedule.h"

namespace opkiln {

// A graph that runs on inputs of any shapes. It is rewritten when it is first planned, and keeps
// the schedules that it used last. Several threads may use it at once.
class Program {
 public:
  // Planning again is cheap, so this bounds memory more than it saves time.
  static constexpr size_t kMaxSchedules = 32;

  // `device` is null for the host.
  Program(Graph graph, gpu::Accelerator* device);

  const std::vector<GraphInput>& inputs() const { return inputs_; }
  gpu::Accelerator* device() const { return device_; }

  // Of an input that is not a setting, these read only the dtype and the shape. A setting is dense.
  // Null if there is none for such inputs.
  std::shared_ptr<const Schedule> Find(Tensors inputs);
  std::shared_ptr<const Schedule> Plan(Tensors inputs, Budget budget = {});
  // How often it has been planned.
  int64_t plan_count() const { return plan_count_; }
  std::shared_ptr<const Graph> Rewritten(Budget& budget);

 private:
  std::string KeyOf(Tensors inputs) const;

  const std::vector<GraphInput> inputs_;
  gpu::Accelerator* const device_;
  std::shared_ptr<const Graph> graph_;
  std::atomic<int64_t> plan_count_ = 0;
  bool is_rewritten_ = false;
  std::list<std::pair<std::string, std::shared_ptr<const Schedule>>> schedules_;  // Newest first.
};

}  // namespace opkiln
