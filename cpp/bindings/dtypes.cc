#include "bindings/dtypes.h"

#include <array>
#include <cstring>
#include <limits>

namespace opkiln {
namespace {

std::array<PyArray_Descr*, kScalarTypeCount> descrs;  // bfloat16's is null until it is first seen.
std::array<ScalarType, NPY_NTYPES_LEGACY> scalar_types;

PyArray_Descr*& DescrSlot(ScalarType scalar) { return descrs[static_cast<int>(scalar)]; }

}  // namespace

void InitDTypes() {
  using enum ScalarType;
  constexpr std::pair<int, ScalarType> kTypes[] = {
      {NPY_BOOL, kBool},           {NPY_INT8, kInt8},
      {NPY_INT16, kInt16},         {NPY_INT32, kInt32},
      {NPY_LONGLONG, kInt64},      {NPY_INT64, kInt64},
      {NPY_UINT8, kUInt8},         {NPY_UINT16, kUInt16},
      {NPY_UINT32, kUInt32},       {NPY_ULONGLONG, kUInt64},
      {NPY_UINT64, kUInt64},       {NPY_FLOAT16, kFloat16},
      {NPY_FLOAT32, kFloat32},     {NPY_FLOAT64, kFloat64},
      {NPY_COMPLEX64, kComplex64}, {NPY_COMPLEX128, kComplex128}};
  scalar_types.fill(kOpaque);
  for (const auto& [number, scalar] : kTypes) {
    scalar_types[number] = scalar;
    DescrSlot(scalar) = Checked(PyArray_DescrFromType(number));
  }
  SetOpaqueTypeNamer([](const void* descr) -> std::string {
    const WithGil held;
    return py::str(py::handle(static_cast<PyObject*>(const_cast<void*>(descr))));
  });
}

ScalarType ScalarTypeOf(PyArray_Descr* descr) {
  if (!PyArray_ISNBO(descr->byteorder)) return ScalarType::kOpaque;
  if (descr->type_num >= 0 && descr->type_num < NPY_NTYPES_LEGACY)
    return scalar_types[descr->type_num];
  PyArray_Descr*& bfloat16 = DescrSlot(ScalarType::kBFloat16);
  if (bfloat16 == nullptr && std::strcmp(descr->typeobj->tp_name, "ml_dtypes.bfloat16") == 0) {
    bfloat16 = Checked(PyArray_DescrFromTypeObject(reinterpret_cast<PyObject*>(descr->typeobj)));
  }
  return bfloat16 != nullptr && descr->typeobj == bfloat16->typeobj ? ScalarType::kBFloat16
                                                                    : ScalarType::kOpaque;
}

PyArray_Descr* DescrOf(DType dtype) {
  if (dtype.scalar != ScalarType::kOpaque) return DescrSlot(dtype.scalar);
  return static_cast<PyArray_Descr*>(const_cast<void*>(dtype.opaque));
}

void RequirePlainData(PyArray_Descr* descr, Name name) {
  const DType dtype{ScalarType::kOpaque, 0, descr};
  Require<TypeError>((PyDataType_FLAGS(descr) & (NPY_ITEM_REFCOUNT | NPY_ITEM_IS_POINTER)) == 0,
                     name, " has dtype ", dtype,
                     ", whose items hold pointers; convert it to a fixed-size dtype");
  Require<TypeError>(PyDataType_ELSIZE(descr) <= std::numeric_limits<int32_t>::max(), name,
                     " has dtype ", dtype, ", whose items are larger than 2 GiB");
}

}  // namespace opkiln
