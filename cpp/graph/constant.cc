#include "graph/constant.h"

#include <cstring>
#include <string_view>

#include "core/memory.h"
#include "graph/cache_lock.h"
#include "ops/copy.h"
#include "runtime/eager.h"

namespace opkiln {
namespace {

// Drops the entries that have expired, whenever there are twice as many as last time.
template <typename Map>
void PruneExpired(Map& entries, size_t& next_pruning) {
  if (entries.size() < next_pruning) return;
  std::erase_if(entries, [](const auto& entry) { return entry.second.expired(); });
  next_pruning = 2 * entries.size() + 16;
}

// A large array is sampled, since equal digests are followed by a comparison anyway.
size_t DigestOf(const std::byte* data, int64_t size) {
  constexpr int64_t kSamples = 64;
  constexpr int64_t kSampleBytes = 1024;
  const int64_t step = std::max(size / kSamples, kSampleBytes);
  size_t digest = size;
  for (int64_t first = 0; first < size; first += step) {
    const std::string_view sample(reinterpret_cast<const char*>(data + first),
                                  std::min(kSampleBytes, size - first));
    digest = digest * 31 + std::hash<std::string_view>()(sample);
  }
  return digest;
}

Constant Converted(const void* items, ScalarType type, Dims shape, DType dtype) {
  Arena arena;
  return Constant::CopyOf(DenseTensor(arena, const_cast<void*>(items), DTypeOf(type), shape),
                          dtype);
}

}  // namespace

std::shared_ptr<Storage> Storage::Yielding(Bytes data, int64_t size) {
  const auto source = std::make_shared<Compute>([data = std::move(data)] { return data; });
  const auto compute = [source] {
    const Compute current = [&] {
      const auto lock = LockCaches();
      return *source;
    }();
    return current();
  };
  const auto yield = [source](Compute restore) {
    const auto lock = LockCaches();
    source->swap(restore);  // The bytes are freed after the lock.
  };
  return std::make_shared<Storage>(compute, size, ScalarType::kOpaque, yield);
}

Bytes Storage::On(gpu::Accelerator* device) {
  if (device == nullptr && !compute_) return data_;
  return Form({kPlaced, reinterpret_cast<intptr_t>(device)}, [&]() -> Bytes {
    if (device == nullptr) return compute_();
    const gpu::Buffer buffer = device->Allocate(size_);
    device->Upload(OnHost().get(), *buffer, size_);
    return buffer;
  });
}

Bytes Storage::Form(const FormKey& key, const std::function<Bytes()>& make) {
  {
    const auto lock = LockCaches();
    if (const auto found = forms_.find(key); found != forms_.end()) {
      if (Bytes form = found->second.lock()) return form;
    }
  }
  Bytes made = make();
  const auto lock = LockCaches();
  PruneExpired(forms_, next_pruning_);
  std::weak_ptr<const void>& entry = forms_[key];
  if (Bytes earlier = entry.lock()) return earlier;
  entry = made;
  return made;
}

Constant Constant::Of(std::shared_ptr<Storage> storage, const Tensor& view) {
  return {.storage = std::move(storage),
          .offset = view.offset,
          .dtype = view.dtype,
          .shape = {view.shape.begin(), view.shape.end()},
          .strides = {view.strides, view.strides + view.rank()}};
}

Constant Constant::Dense(std::shared_ptr<Storage> storage, DType dtype, Dims shape) {
  Arena arena;
  return Of(std::move(storage), DenseTensor(arena, nullptr, dtype, shape));
}

Constant Constant::CopyOf(const Tensor& on_host, DType dtype) {
  EagerContext ctx;
  const Tensor copy = opkiln::CopyOf(ctx, on_host, dtype);
  return Of(std::make_shared<Storage>(Bytes(ctx.MemoryOf(copy)), copy.bytes()), copy);
}

Constant Constant::FromValues(std::span<const double> values, Dims shape, DType dtype) {
  return Converted(values.data(), ScalarType::kFloat64, shape, dtype);
}

Constant Constant::FromIntegers(std::span<const int64_t> values, Dims shape, DType dtype) {
  return Converted(values.data(), ScalarType::kInt64, shape, dtype);
}

Constant Constant::AsDense(DType wanted) const {
  if (dtype == wanted && IsDense(At(nullptr))) return *this;
  Storage::FormKey key{Storage::kDenseCopy, offset};
  for (const DType type : {dtype, wanted})
    key.insert(key.end(),
               {static_cast<int64_t>(type.scalar), reinterpret_cast<intptr_t>(type.opaque)});
  key.insert(key.end(), shape.begin(), shape.end());
  key.insert(key.end(), strides.begin(), strides.end());
  const Bytes copy = storage->Form(key, [&] {
    const auto compute = [source = *this, wanted] {
      return CopyOf(source.At(source.storage->OnHost().get()), wanted).storage->OnHost();
    };
    const bool widens = wanted.scalar == ScalarType::kFloat32;
    Storage::Yield yield;
    if (CanYield() && (wanted == dtype || (widens && IsHalf(dtype)))) {
      yield = [source = *this, wanted](const Storage::Compute& restore) {
        source.YieldTo(Dense(nullptr, wanted, source.dims()), restore);
      };
    }
    return std::make_shared<Storage>(compute, CheckedBytes(dims(), wanted.bytes),
                                     widens ? half_type() : ScalarType::kOpaque, yield);
  });
  return Dense(std::static_pointer_cast<Storage>(std::const_pointer_cast<void>(copy)), wanted,
               dims());
}

bool Constant::CanYield() const {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) axes.emplace_back(strides[i], shape[i]);
  }
  std::ranges::sort(axes);
  int64_t covered = dtype.bytes;
  for (const auto& [stride, length] : axes) {
    if (stride != covered) return false;
    covered *= length;
  }
  return storage->yields() && dtype.opaque == nullptr && offset == 0 && covered == storage->size();
}

void Constant::YieldTo(const Constant& values, const Storage::Compute& restore) const {
  Constant layout = *this;
  layout.storage = nullptr;  // The storage must not hold itself.
  storage->YieldTo([layout, values, restore, size = storage->size()] {
    Bytes original = AllocateAligned(size);
    EagerContext ctx;
    CopyInto(ctx, values.At(restore().get()), layout.At(original.get()));
    return original;
  });
}

std::vector<double> Constant::ToDoubles() const {
  std::vector<double> values(dims().Product());
  EagerContext ctx;
  CopyInto(ctx, At(storage->OnHost().get()),
           DenseTensor(ctx.arena(), values.data(), DTypeOf(ScalarType::kFloat64), dims()));
  return values;
}

Constant WeightStore::Intern(const Tensor& on_host, DType dtype) {
  const bool is_dense = on_host.dtype == dtype && IsDense(on_host);
  Constant copy = is_dense ? Constant() : Constant::CopyOf(on_host, dtype);
  const std::byte* data = is_dense ? HostAddress(on_host) : copy.storage->held();
  const int64_t size = on_host.size() * dtype.bytes;
  const size_t digest = DigestOf(data, size);

  std::vector<std::shared_ptr<Storage>> alike;
  {
    const auto lock = LockCaches();
    for (auto [entry, end] = by_digest_.equal_range(digest); entry != end; ++entry)
      alike.push_back(entry->second.lock());
  }
  for (const std::shared_ptr<Storage>& storage : alike) {
    if (storage != nullptr && storage->size() == size &&
        std::memcmp(storage->held(), data, size) == 0)
      return Constant::Dense(storage, dtype, on_host.shape);
  }
  if (is_dense) copy = Constant::CopyOf(on_host, dtype);
  const auto lock = LockCaches();
  PruneExpired(by_digest_, next_pruning_);
  by_digest_.emplace(digest, copy.storage);
  return copy;
}

}  // namespace opkiln
