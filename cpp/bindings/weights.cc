// Reading a model's weights, on all threads.
#include "bindings/weights.h"

#include <pybind11/stl.h>

#include <cerrno>
#include <cstring>

#include "bindings/function.h"
#include "core/memory.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

// read(dst, first, count) fills a part, and returns false if it cannot.
template <typename Read>
std::optional<StoredBytes> ReadInParts(int64_t size, Read read) {
  constexpr int64_t kPageBytes = 4096;
  const WithoutGil released;
  const std::shared_ptr<void> memory = AllocateAligned(size);
  std::atomic<bool> failed = false;
  // Threads that fault on one huge page would each clear one.
  const int64_t grain = size >= 4 << 20 ? 512 : 32;
  Host::Get().device().ParallelFor(CeilDiv(size, kPageBytes),
                                   {.cycles = kPageBytes, .grain = grain},
                                   [&](int64_t first, int64_t last) {
                                     first *= kPageBytes;
                                     if (!read(static_cast<char*>(memory.get()) + first, first,
                                               std::min(last * kPageBytes, size) - first))
                                       failed = true;
                                   });
  if (failed) return std::nullopt;
  return StoredBytes{Storage::Yielding(memory, size)};
}

// Nothing if the file ends early, or cannot be read.
std::optional<StoredBytes> ReadFromFile(int descriptor, int64_t offset, int64_t size) {
  return ReadInParts(size, [=](char* dst, int64_t first, int64_t count) {
    for (int64_t done = 0; done < count;) {
      const ssize_t got = pread(descriptor, dst + done, count - done, offset + first + done);
      if (got <= 0 && (got == 0 || errno != EINTR)) return false;
      done += std::max<ssize_t>(got, 0);
    }
    return true;
  });
}

std::optional<StoredBytes> ReadFromBuffer(const py::buffer& buffer) {
  const py::buffer_info bytes = buffer.request();
  return ReadInParts(bytes.size * bytes.itemsize, [&](char* dst, int64_t first, int64_t count) {
    std::memcpy(dst, static_cast<const char*>(bytes.ptr) + first, count);
    return true;
  });
}

py::bytes CopyToPython(const StoredBytes& stored) {
  const Bytes data = [&] {
    const WithoutGil released;
    return stored.storage->OnHost();
  }();
  return {static_cast<const char*>(data.get()), static_cast<size_t>(stored.storage->size())};
}

}  // namespace

void DefineWeights(py::module_& module) {
  py::class_<StoredBytes>(module, "StoredBytes")
      .def_static("from_file", ReadFromFile)
      .def_static("from_buffer", ReadFromBuffer)
      .def("__bytes__", CopyToPython);
}

}  // namespace opkiln
