// Transpositions, of a matrix and between planes and interleaved rows.
#include "backends/cpu/move/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Each 16-byte part of a vector holds its own square of items, which log2(side) rounds of
// interleaving transpose. A tile is as many squares as a vector has parts. `src` and `dst` map a
// row's index to its address.
template <typename T>
struct Squares {
  static constexpr hn::CappedTag<T, 32 / sizeof(T)> kTag{};
  static constexpr hn::Repartition<uint8_t, decltype(kTag)> kWhole{};
  static constexpr hn::Full128<uint8_t> kPart{};
  static constexpr int64_t kSize = sizeof(T);
  static constexpr int64_t kSide = 16 / kSize;
  static constexpr int64_t kLength = hn::MaxLanes(kTag);
  using Vector = hn::Vec<decltype(kTag)>;

  static HWY_INLINE void TransposeSquares(Vector (&v)[kSide]) {
    HWY_UNROLL(4)
    for (int64_t round = 1; round < kSide; round *= 2) {
      Vector next[kSide];
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kSide / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(kTag, v[i], v[i + kSide / 2]);
        next[2 * i + 1] = hn::InterleaveUpper(kTag, v[i], v[i + kSide / 2]);
      }
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kSide; ++i) v[i] = next[i];
    }
  }

  // From kLength rows of kSide items.
  template <typename Src, typename Dst>
  static HWY_INLINE void FromTall(Src src, Dst dst) {
    Vector v[kSide];
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) {
      const auto low = hn::LoadU(kPart, U8(src(i)));
#if HWY_MAX_BYTES > 16
      v[i] = hn::BitCast(kTag, hn::Combine(kWhole, hn::LoadU(kPart, U8(src(i + kSide))), low));
#else
      v[i] = hn::BitCast(kTag, low);
#endif
    }
    TransposeSquares(v);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) hn::StoreU(hn::BitCast(kWhole, v[i]), kWhole, U8(dst(i)));
  }

  // From kSide rows of kLength items.
  template <typename Src, typename Dst>
  static HWY_INLINE void FromWide(Src src, Dst dst) {
    Vector v[kSide];
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) v[i] = hn::BitCast(kTag, hn::LoadU(kWhole, U8(src(i))));
    TransposeSquares(v);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i)
      hn::StoreU(hn::ResizeBitCast(kPart, v[i]), kPart, U8(dst(i)));
#if HWY_MAX_BYTES > 16
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kSide; ++i) {
      hn::StoreU(hn::UpperHalf(kPart, hn::BitCast(kWhole, v[i])), kPart, U8(dst(i + kSide)));
    }
#endif
  }
};

// Returns body(Squares<T>) for the T of that size, and false if there is none.
template <typename Body>
HWY_INLINE bool WithTile(int64_t item_bytes, Body body) {
  if (item_bytes == 1) return body(Squares<uint8_t>{});
  if (item_bytes == 2) return body(Squares<uint16_t>{});
  if (item_bytes == 4) return body(Squares<uint32_t>{});
  return item_bytes == 8 && body(Squares<uint64_t>{});
}

// Row r of `src` has an item of each of the `count` planes, which start at plane(i).
template <typename Plane>
HWY_INLINE bool ToPlanes(Source src, Plane plane, int64_t count, int64_t item_bytes, int64_t rows) {
  return WithTile(item_bytes, [=]<typename Tile>(Tile) HWY_ATTR {
    if (rows < Tile::kLength || count < Tile::kSide) return false;
    ForEachTile(count, Tile::kSide, [=](int64_t first) HWY_ATTR {
      std::byte* planes[Tile::kSide];
      for (int64_t i = 0; i < Tile::kSide; ++i) planes[i] = plane(first + i);
      ForEachTile(rows, Tile::kLength, [&](int64_t row) HWY_ATTR {
        const Source from{src.Row(row) + first * Tile::kSize, src.stride};
        Tile::FromTall([=](int64_t i) { return from.Row(i); },
                       [&](int64_t i) { return planes[i] + row * Tile::kSize; });
      });
    });
    return true;
  });
}

template <typename Plane>
HWY_INLINE bool FromPlanes(Plane plane, Target dst, int64_t count, int64_t item_bytes,
                           int64_t rows) {
  return WithTile(item_bytes, [=]<typename Tile>(Tile) HWY_ATTR {
    if (rows < Tile::kLength || count < Tile::kSide) return false;
    ForEachTile(count, Tile::kSide, [=](int64_t first) HWY_ATTR {
      const std::byte* planes[Tile::kSide];
      for (int64_t i = 0; i < Tile::kSide; ++i) planes[i] = plane(first + i);
      ForEachTile(rows, Tile::kLength, [&](int64_t row) HWY_ATTR {
        const Target to{dst.Row(row) + first * Tile::kSize, dst.stride};
        Tile::FromWide([&](int64_t i) { return planes[i] + row * Tile::kSize; },
                       [=](int64_t i) { return to.Row(i); });
      });
    });
    return true;
  });
}

HWY_FLATTEN bool Interleave(Tensors planes, int64_t offset, Target dst, int64_t item_bytes,
                            int64_t rows) {
  return FromPlanes([=](int64_t i) { return HostAddress(planes[i]) + offset; }, dst,
                    std::ssize(planes), item_bytes, rows);
}

HWY_FLATTEN bool Deinterleave(Source src, Tensors planes, int64_t offset, int64_t item_bytes,
                              int64_t rows) {
  return ToPlanes(
      src, [=](int64_t i) { return HostAddress(planes[i]) + offset; }, std::ssize(planes),
      item_bytes, rows);
}

HWY_FLATTEN bool Transpose(Source src, Target dst, int64_t item_bytes, int64_t rows,
                           int64_t columns) {
  const auto along_dst = [=]() HWY_ATTR {
    return ToPlanes(src, [=](int64_t i) { return dst.Row(i); }, columns, item_bytes, rows);
  };
  // Rows that lie far apart may evict one another, so the inner loop finishes their cache lines.
  const bool src_is_sparser = std::abs(src.stride) > std::abs(dst.stride);
  if (!src_is_sparser && along_dst()) return true;
  return FromPlanes([=](int64_t i) { return src.Row(i); }, dst, rows, item_bytes, columns) ||
         (src_is_sparser && along_dst());
}

}  // namespace

void AddTransposeKernels(MoveKernels& move) {
  move.transpose = Transpose;
  move.interleave = Interleave;
  move.deinterleave = Deinterleave;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
