// Host values from Python objects: integers, shapes, dtypes.
#pragma once

#include <optional>
#include <span>

#include "bindings/call.h"

namespace opkiln {

// The most items that a list argument may have.
inline constexpr int64_t kMaxItems = int64_t{1} << 24;

// What an integer beyond int64 means.
enum class Beyond : bool { kError, kSaturate };

int64_t ToInt(PyObject* object, Name name, Beyond beyond = Beyond::kError);
int64_t ToAxis(PyObject* object, Name name = "axis");
bool ToFlag(PyObject* object, Name name);

// Whether the object is one value, as opposed to a sequence or an array of them.
bool IsSingle(PyObject* object);

// Refuses a sequence of more than kMaxItems, before NumPy is asked to convert it.
void RequireFewItems(PyObject* object, Name name);

// A snapshot of a sequence's items, which the call keeps alive. `what` says what they should be.
std::span<PyObject*> ToItems(Call& call, PyObject* sequence, Name name, const char* what,
                             int64_t limit = kMaxItems);

std::span<int64_t> ToInts(Call& call, PyObject* sequence, Name name, int64_t limit,
                          Beyond beyond = Beyond::kError);

// An integer, or a sequence of them.
Dims ToDims(Call& call, PyObject* object, Name name);

// The dtype that an argument names, in native byte order; nothing for None.
std::optional<DType> ToDType(Call& call, PyObject* object);

// Null for the host.
gpu::Accelerator* ToDevice(PyObject* object);

}  // namespace opkiln
