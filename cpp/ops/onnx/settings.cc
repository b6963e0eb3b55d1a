#include "ops/onnx/settings.h"

#include <cstring>

#include "core/fold.h"

namespace opkiln::onnx {
namespace {

constexpr int64_t kMaxSettingItems = int64_t{1} << 20;

const std::byte* Known(const Context& ctx, const Tensor& setting) {
  const std::byte* data = ctx.Peek(setting);
  Require<ValueError>(data != nullptr, "a shape, axis or count is computed from data");
  return data;
}

}  // namespace

Dims Integers(Context& ctx, const Tensor& setting) {
  const DType dtype = setting.dtype;
  Require<TypeError>(IsInteger(dtype), "a shape, axis or count has dtype ", dtype,
                     "; it must be an integer");
  Require<ValueError>(setting.size() <= kMaxSettingItems, "a shape, axis or count has ",
                      setting.size(), " items; the limit is ", kMaxSettingItems);
  const std::span<int64_t> values = ctx.arena().New<int64_t>(setting.size());
  if (values.empty()) return values;
  const std::byte* data = Known(ctx, setting);
  const int unused_bits = 64 - 8 * dtype.bytes;
  Odometer at(Fold(ctx.arena(), setting.shape, setting.strides, setting.strides), 0);
  for (int64_t& value : values) {
    uint64_t bits = 0;
    std::memcpy(&bits, data + at.offset(0), dtype.bytes);
    value = IsSignedInteger(dtype) ? static_cast<int64_t>(bits << unused_bits) >> unused_bits
                                   : static_cast<int64_t>(std::min<uint64_t>(bits, INT64_MAX));
    at.Next();
  }
  return values;
}

std::optional<Dims> Integers(Context& ctx, const Arguments& args, size_t input) {
  const Tensor* setting = args.Optional(input);
  if (setting == nullptr) return std::nullopt;
  return Integers(ctx, *setting);
}

std::span<const double> Reals(Context& ctx, const Arguments& args, size_t input) {
  const Tensor* setting = args.Optional(input);
  if (setting == nullptr || setting->size() == 0) return {};
  Require<TypeError>(Holds(kWideFloats, setting->dtype.scalar) && setting->rank() == 1,
                     "a list of factors has dtype ", setting->dtype, " and shape ", setting->shape);
  const std::span<double> values = ctx.arena().New<double>(setting->size());
  const std::byte* data = Known(ctx, *setting);
  for (int64_t i = 0; i < setting->size(); ++i) {
    const std::byte* item = data + i * setting->strides[0];
    values[i] = setting->dtype.bytes == 8 ? *reinterpret_cast<const double*>(item)
                                          : *reinterpret_cast<const float*>(item);
  }
  return values;
}

std::span<const std::byte> OnlyItem(Context& ctx, const Tensor& setting) {
  Require<ValueError>(setting.size() == 1, "an input of shape ", setting.shape,
                      " must be a scalar");
  return {Known(ctx, setting), static_cast<size_t>(setting.dtype.bytes)};
}

}  // namespace opkiln::onnx
