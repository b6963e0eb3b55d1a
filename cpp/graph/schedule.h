#pragma once

#include "graph/graph.h"
#include "graph/planning.h"
#include "graph/workspace.h"
#include "runtime/host.h"

namespace opkiln {

// How some steps run together; see row_blocks.h.
struct RowBlocks {
  size_t steps = 1;
  int64_t rows = 0;
  int64_t image = 0;  // These three are as in a RowLayout.
  int64_t grain = 1;
  int64_t least = 1;
  int64_t widest = 1;  // The bytes of a row.
  int64_t size = 0;    // The most rows in a block.
  int64_t bytes = 0;   // Of the arrays that each thread holds a block of.
};

// A graph's launches for one set of input shapes, with their kernels chosen, their weights packed
// and their intermediate arrays placed. Several threads may run it at once.
class Schedule {
 public:
  struct Step : PlannedLaunch {
    std::optional<Host::Kernel> cpu_kernel;  // Not for a device, nor for NumPy's casts.
    const void* prepared = nullptr;
    double work = 0;
    RowBlocks blocks;  // Of the steps from this one on.
  };

  // `graph` has been rewritten. Of an input that is not a setting, only the dtype and the shape are
  // read. `device` is null for the host.
  Schedule(const Graph& graph, Tensors inputs, gpu::Accelerator* device, Budget& budget);

  const std::vector<Step>& steps() const { return steps_; }
  Tensors results() const { return results_; }  // Only their dtypes and shapes.
  double work() const { return work_; }

  // The tensors are dense and aligned. If `seconds` is not empty, it gets each step's time.
  void Run(WorkspacePool& workspaces, Tensors inputs, Tensors results,
           std::span<double> seconds = {}) const;

  std::string KernelName(const Step& step) const;
  std::string Explain(const Step& step) const;

  // True the first time only.
  bool TakeFirstUse() const { return !is_used_.exchange(true, std::memory_order_relaxed); }

  // Lets go of the constants that the steps read only in another form. No later schedule can then
  // share those forms.
  void ForgetSources() { sources_.clear(); }

 private:
  // What an operand's `buffer` points to. To a device's selectors, it looks like aligned memory.
  struct Place : gpu::Memory {
    PlannedBuffer::Role role;
    int64_t index;  // An input's or a result's; a temporary's offset.
    void* constant;
  };

  void PlaceTemporaries();
  void KeepUnpacked(Step& step, Budget& budget);
  void ChooseKernel(Step& step, Budget& budget);
  void ResolveOperands(Step& step, Budget& budget);

  gpu::Accelerator* device_;
  std::unique_ptr<Arena> arena_;
  std::deque<Place> places_;
  std::vector<Step> steps_;
  std::vector<Tensor> results_;
  std::vector<Bytes> forms_;
  std::vector<std::shared_ptr<Storage>> sources_;
  int64_t workspace_bytes_ = 0;
  size_t most_operands_ = 0;
  double work_ = 0;
  mutable std::atomic<bool> is_used_ = false;
};

}  // namespace opkiln
