// A graph's constants, and the forms that kernels want them in.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "backends/gpu/accelerator.h"

namespace opkiln {

using Bytes = std::shared_ptr<const void>;

// Host memory that never changes, and what has been made from it: dense copies of its views, packed
// weights, uploads. Each such form is made once for all the schedules that use it, and goes when
// the last of them does.
class Storage {
 public:
  using Compute = std::function<Bytes()>;
  // Weights *yield* to their packed form: the original bytes are freed, and are unpacked again if
  // anything needs them. This hands that function, `restore`, to the storage that has the original.
  using Yield = std::function<void(const Compute& restore)>;

  Storage(Bytes data, int64_t size) : data_(std::move(data)), size_(size) {}
  // Its bytes are one more form. Weights that are only needed packed then take no memory otherwise.
  Storage(Compute compute, int64_t size, ScalarType half_type = ScalarType::kOpaque,
          Yield yield = nullptr)
      : compute_(std::move(compute)),
        yield_(std::move(yield)),
        size_(size),
        half_type_(half_type) {}
  // One that lets go of `data` once it is told how to restore that. Mapping the model's file would
  // save the same memory, but a file that is then cut short would kill the process.
  static std::shared_ptr<Storage> Yielding(Bytes data, int64_t size);

  // `restore` gives its bytes from a form that is kept anyway, so the original can go.
  void YieldTo(const Compute& restore) const {
    if (yield_) yield_(restore);
  }
  bool yields() const { return yield_ != nullptr; }

  // The half type that its float32 items were widened from, if any.
  ScalarType half_type() const { return half_type_; }
  int64_t size() const { return size_; }
  // Null if the bytes are computed.
  const std::byte* held() const { return static_cast<const std::byte*>(data_.get()); }

  // What a tensor's `buffer` points to, on a device or on the host.
  Bytes On(gpu::Accelerator* device);
  Bytes OnHost() { return On(nullptr); }

  // A key starts with its kind.
  enum FormKind : uint8_t { kPlaced, kDenseCopy, kPacked };
  using FormKey = std::vector<int64_t>;
  Bytes Form(const FormKey& key, const std::function<Bytes()>& make);

 private:
  const Bytes data_;
  const Compute compute_;
  const Yield yield_;
  const int64_t size_;
  const ScalarType half_type_ = ScalarType::kOpaque;
  std::map<FormKey, std::weak_ptr<const void>> forms_;
  size_t next_pruning_ = 16;
};

// A view of a storage.
struct Constant {
  static Constant Dense(std::shared_ptr<Storage> storage, DType dtype, Dims shape);
  // With the layout of `view`.
  static Constant Of(std::shared_ptr<Storage> storage, const Tensor& view);
  static Constant CopyOf(const Tensor& on_host, DType dtype);
  // `values` in row-major order, converted to `dtype`.
  static Constant FromValues(std::span<const double> values, Dims shape, DType dtype);
  static Constant FromIntegers(std::span<const int64_t> values, Dims shape, DType dtype);

  // It points at this constant's dims.
  Tensor At(const void* buffer) const {
    return {const_cast<void*>(buffer), offset, dtype, std::span(shape), strides.data()};
  }
  Dims dims() const { return std::span(shape); }

  // The same values, dense and as `wanted`. Nothing is computed until the bytes are asked for.
  Constant AsDense(DType wanted) const;
  // Whether it has each byte of a yielding storage just once.
  bool CanYield() const;
  // If so: `restore` gives the bytes that `values` is a view of, which has this one's items.
  void YieldTo(const Constant& values, const Storage::Compute& restore) const;
  // A half type that holds each of its items exactly, if one is known.
  ScalarType half_type() const {
    if (dtype.scalar == ScalarType::kFloat32) return storage->half_type();
    return IsHalf(dtype) ? dtype.scalar : ScalarType::kOpaque;
  }
  // It must hold real numbers.
  std::vector<double> ToDoubles() const;

  std::shared_ptr<Storage> storage;  // Null if there is no constant.
  int64_t offset = 0;
  DType dtype = {};
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

// The dtype of a value that is no tensor, such as a sequence. Its storage holds an object of the
// embedder's, which only a foreign node can read.
inline constexpr DType kObjectType = DTypeOf(ScalarType::kOpaque);

// Gives arrays with equal bytes one storage, and so one of each form, while any of them is in use.
class WeightStore {
 public:
  Constant Intern(const Tensor& on_host, DType dtype);

 private:
  std::unordered_multimap<size_t, std::weak_ptr<Storage>> by_digest_;
  size_t next_pruning_ = 16;
};

}  // namespace opkiln
