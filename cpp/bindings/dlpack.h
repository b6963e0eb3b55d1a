#pragma once

#include "bindings/device_array.h"
#include "bindings/python.h"

namespace opkiln {

// A NumPy view of a DLPack producer's host tensor. Unlike numpy.from_dlpack, it takes bfloat16 and
// the 8-bit floats.
py::object ImportDLPack(py::handle producer, Name name);

// Another library's array on a CUDA or SYCL device.
DeviceArray ImportDeviceDLPack(py::handle producer, Name name);

// These raise BufferError for a device that DLPack cannot name.
std::pair<int, int> DLPackDeviceOf(const DeviceArray& array);
// For a copy of either kind, the array is a new, dense one. This does not wait for the queue.
enum class Exported : uint8_t { kShared, kCopy, kHostCopy };
py::object ExportDLPack(const DeviceArray& array, bool versioned, Exported form,
                        bool to_other_queue);

}  // namespace opkiln
