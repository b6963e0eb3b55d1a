#include "core/overlap.h"

namespace opkiln {
namespace {

struct AddressRange {
  intptr_t begin;
  intptr_t end;
};

AddressRange Extent(const Tensor& x) {
  const auto start = reinterpret_cast<intptr_t>(HostAddress(x));
  AddressRange range{start, start + x.dtype.bytes};
  for (int i = 0; i < x.rank(); ++i) {
    (x.strides[i] < 0 ? range.begin : range.end) += x.strides[i] * (x.shape[i] - 1);
  }
  return range;
}

}  // namespace

bool MayOverlap(const Tensor& a, const Tensor& b) {
  if (a.bytes() == 0 || b.bytes() == 0) return false;
  const AddressRange first = Extent(a);
  const AddressRange second = Extent(b);
  return first.begin < second.end && second.begin < first.end;
}

bool IsSameView(const Tensor& a, const Tensor& b) {
  if (HostAddress(a) != HostAddress(b) || a.dtype != b.dtype || a.shape != b.shape) return false;
  for (int i = 0; i < a.rank(); ++i) {
    if (a.shape[i] > 1 && a.strides[i] != b.strides[i]) return false;
  }
  return true;
}

bool RepeatsElements(const Tensor& x) {
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] > 1 && x.strides[i] == 0) return x.bytes() > 0;
  }
  return false;
}

}  // namespace opkiln
