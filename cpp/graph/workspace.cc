#include "graph/workspace.h"

#include <unordered_set>

#include "graph/cache_lock.h"
#include "runtime/launch.h"

namespace opkiln {
namespace {

// Never destroyed: programs may outlive the library's statics.
std::unordered_set<WorkspacePool*>& LivePools() {
  static auto* const pools = new std::unordered_set<WorkspacePool*>;
  return *pools;
}

}  // namespace

WorkspacePool::WorkspacePool() {
  const auto lock = LockCaches();
  LivePools().insert(this);
}

WorkspacePool::~WorkspacePool() {
  const auto lock = LockCaches();
  LivePools().erase(this);
}

Workspace WorkspacePool::Take(gpu::Accelerator* device, int64_t bytes) {
  Workspace workspace;
  {
    const auto lock = LockCaches();
    const auto newest = std::ranges::find(idle_.rbegin(), idle_.rend(), device, &Workspace::device);
    if (newest != idle_.rend()) {
      workspace = std::move(*newest);
      idle_.erase(std::next(newest).base());
    }
  }
  if (workspace.memory != nullptr && workspace.bytes >= bytes) return workspace;
  if (workspace.memory != nullptr) {
    workspace = {};
    if (device != nullptr) {
      device->Trim(0);  // Or the device's cache would keep every size that was outgrown.
    } else {
      bytes += bytes / 2;  // Shapes may well grow again, and pages cost nothing until touched.
    }
  }
  return {.device = device, .memory = AllocateOn(device, bytes), .bytes = bytes};
}

void WorkspacePool::GiveBack(Workspace workspace) {
  const auto lock = LockCaches();
  idle_.push_back(std::move(workspace));
}

void WorkspacePool::EmptyAll() {
  std::vector<std::vector<Workspace>> freed;
  const auto lock = LockCaches();
  for (WorkspacePool* pool : LivePools()) freed.push_back(std::exchange(pool->idle_, {}));
}

}  // namespace opkiln
