// The row kernels that move bytes. join_row, shuffle and add_n need tables or passes that their
// functors build, so the tests of those ops cover them.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "arrays.h"
#include "sweep.h"

namespace opkiln::test {
namespace {

// Every size up to a few of the widest vectors, and then some around larger powers of two.
Ints RunSizes() {
  Ints sizes = {511, 512, 513, 4095, 4096, 4097};
  for (int64_t bytes = 0; bytes <= 330; ++bytes) sizes.push_back(bytes);
  return sizes;
}

// Where `count` rows lie in a buffer that holds them and no more.
struct RowSpan {
  int64_t count;
  int64_t row_bytes;
  int64_t stride;

  int64_t bytes() const { return (count - 1) * std::abs(stride) + row_bytes; }
  int64_t Start(int64_t row) const { return (stride < 0 ? row - count + 1 : row) * stride; }
};

// Checks that run(src, dst) sets byte i of each target row to the byte at origin(row, i) of the
// source's buffer, and leaves the gaps between rows alone.
testing::AssertionResult MovesRows(RowSpan from, RowSpan to, Edge edge,
                                   const std::function<void(Source, Target)>& run,
                                   const std::function<int64_t(int64_t, int64_t)>& origin) {
  const GuardedBuffer src(RandomBytes(from.bytes(), from.row_bytes), edge);
  const GuardedBuffer dst(to.bytes(), edge);
  Bytes expected(to.bytes(), GuardedBuffer::kUntouched);
  for (int64_t row = 0; row < to.count; ++row) {
    for (int64_t i = 0; i < to.row_bytes; ++i) {
      expected[to.Start(row) + i] = src.data()[origin(row, i)];
    }
  }
  run({src.data() + from.Start(0), from.stride}, {dst.data() + to.Start(0), to.stride});
  return SameBytes(dst.bytes(), expected)
         << Join(", from ", from.count, " rows of ", from.row_bytes, " bytes, ", from.stride,
                 " apart, to ", to.count, " of ", to.row_bytes);
}

TEST(MoveKernels, CopyAndStreamRunsOfAnySizeAndAlignment) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t bytes : RunSizes()) {
      const GuardedBuffer src(RandomBytes(bytes, bytes), edge);
      for (const int64_t inset : {0, 1, 31, 63}) {
        for (const auto copy : {tables.move->copy, tables.move->stream}) {
          const GuardedBuffer dst(bytes, edge, inset);
          copy(src.data(), dst.data(), bytes);
          tables.move->fence();
          ASSERT_TRUE(SameBytes(dst.bytes(), src.bytes())) << "inset " << inset;
        }
      }
    }
  });
}

TEST(MoveKernels, FillKeepsThePhaseOfAMisalignedItem) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t item_bytes : {1, 2, 4, 8, 16}) {
      const GuardedBuffer item(RandomBytes(item_bytes, item_bytes), edge);
      for (const int64_t bytes : RunSizes()) {
        if (bytes % item_bytes != 0) continue;
        Bytes expected(bytes);
        for (int64_t i = 0; i < bytes; ++i) expected[i] = item.data()[i % item_bytes];
        for (const int64_t inset : {0, 1, 8, 63}) {
          for (const bool stream : {false, true}) {
            const GuardedBuffer dst(bytes, edge, inset);
            tables.move->fill(item.data(), item_bytes, dst.data(), bytes, stream);
            ASSERT_TRUE(SameBytes(dst.bytes(), expected))
                << Join(item_bytes, "-byte items, inset ", inset, ", stream ", stream);
          }
        }
      }
    }
  });
}

TEST(MoveKernels, CopyRowsFollowsAnyStride) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t bytes : RunSizes()) {
      for (const int64_t stride : {bytes, -bytes - 5, int64_t{0}}) {
        const RowSpan from{1 + bytes % 4, bytes, stride};
        ASSERT_TRUE(MovesRows(
            from, {from.count, bytes, bytes + 3}, edge,
            [&](Source src, Target dst) { tables.move->copy_rows(src, dst, bytes, from.count); },
            [&](int64_t row, int64_t i) { return from.Start(row) + i; }));
      }
    }
  });
}

TEST(MoveKernels, CopyRowsReadsNothingPastTheLastOfEveryOtherItem) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t bytes : {1, 2, 4, 8}) {
      for (const int64_t count : {1, 8, 16, 17, 64, 65, 128}) {
        const RowSpan from{count, bytes, 2 * bytes};
        ASSERT_TRUE(MovesRows(
            from, {count, bytes, bytes}, edge,
            [&](Source src, Target dst) { tables.move->copy_rows(src, dst, bytes, count); },
            [&](int64_t row, int64_t i) { return from.Start(row) + i; }));
      }
    }
  });
}

TEST(MoveKernels, CopyRunsReordersEachRow) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t bytes : RunSizes()) {
      const std::vector<RunOffsets> reversed = {{2 * bytes, 0}, {bytes, bytes}, {0, 2 * bytes}};
      const RowSpan rows{2, 3 * bytes, 3 * bytes + 1};
      ASSERT_TRUE(MovesRows(
          rows, rows, edge,
          [&](Source src, Target dst) { tables.move->copy_runs(src, dst, reversed, bytes, 2); },
          [&](int64_t row, int64_t i) {
            return rows.Start(row) + reversed[i / bytes].src + i % bytes;
          }));
    }
  });
}

TEST(MoveKernels, RepeatRowsReadsNoWindowPastTheLastItem) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    if (tables.move->repeat_rows == nullptr) return;
    for (int64_t item_bytes = 1; item_bytes <= kShuffleWindow; ++item_bytes) {
      const int64_t fewest = CeilDiv(kShuffleWindow, item_bytes);
      const int64_t whole = CeilDiv(tables.move->vector_bytes, item_bytes);
      for (const int64_t repeats :
           {fewest, std::max(fewest, whole - 1), whole, whole + 1, 2 * whole, 3 * whole + 1}) {
        const int64_t bytes = repeats * item_bytes;
        for (const int64_t stride : {item_bytes, item_bytes + 2, -item_bytes, int64_t{0}}) {
          for (const int64_t count : {1, 2, 19}) {
            const RowSpan from{count, item_bytes, stride};
            ASSERT_TRUE(MovesRows(
                from, {count, bytes, bytes + 1}, edge,
                [&](Source src, Target dst) {
                  tables.move->repeat_rows(src, item_bytes, dst, bytes, count);
                },
                [&](int64_t row, int64_t i) { return from.Start(row) + i % item_bytes; }));
          }
        }
      }
    }
  });
}

TEST(MoveKernels, TransposeHandlesRaggedTiles) {
  ForEachIsaAndEdge([](const SimdTables& tables, Edge edge) {
    for (const int64_t item : {1, 2, 3, 4, 8, 16}) {
      for (const int64_t rows : {1, 3, 4, 7, 8, 15, 16, 17, 31, 32, 33}) {
        for (const int64_t columns : {1, 2, 3, 4, 7, 8, 15, 16, 17}) {
          const RowSpan from{rows, columns * item, columns * item};
          bool fits = false;
          const testing::AssertionResult transposed = MovesRows(
              from, {columns, rows * item, rows * item + 1}, edge,
              [&](Source src, Target dst) {
                fits = tables.move->transpose(src, dst, item, rows, columns);
              },
              [&](int64_t column, int64_t i) {
                return from.Start(i / item) + column * item + i % item;
              });
          // It may decline an odd item, or a matrix that is smaller than a tile.
          const bool must_fit = 8 % item == 0 && rows >= 32 && columns >= 16;
          if (fits || must_fit) {
            ASSERT_TRUE(transposed);
          }
        }
      }
    }
  });
}

}  // namespace
}  // namespace opkiln::test
