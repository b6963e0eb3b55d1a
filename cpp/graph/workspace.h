#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/accelerator.h"

namespace opkiln {

// The memory for one run's intermediate arrays.
struct Workspace {
  gpu::Accelerator* device = nullptr;
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

// The workspaces that a program's schedules share. There are as many as there have been runs at
// once, each as large as the largest run that it served.
class WorkspacePool {
 public:
  WorkspacePool();
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool();

  Workspace Take(gpu::Accelerator* device, int64_t bytes);
  void GiveBack(Workspace workspace);

  // Frees the idle workspaces of every pool.
  static void EmptyAll();

 private:
  std::vector<Workspace> idle_;
};

}  // namespace opkiln
