#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace opkiln {

// Memory for the shapes, tensor views and plans of one call, all freed together. A small call
// fits the inline block and never reaches the heap.
class Arena {
 public:
  Arena() {}  // NOLINT(modernize-use-equals-default): `Arena{}` must not zero the inline block.
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() {
    if (blocks_ != nullptr) FreeBlocks(nullptr);
  }

  // Gives back what is allocated while it lives.
  class Scope {
   public:
    explicit Scope(Arena& arena)
        : arena_(arena), next_(arena.next_), end_(arena.end_), blocks_(arena.blocks_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      arena_.FreeBlocks(blocks_);
      arena_.next_ = next_;
      arena_.end_ = end_;
    }

   private:
    Arena& arena_;
    std::byte* next_;
    std::byte* end_;
    const void* blocks_;
  };

  // The items are uninitialised.
  template <typename T>
  std::span<T> New(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    const size_t bytes = (count * sizeof(T) + kAlignment - 1) & ~(kAlignment - 1);
    if (bytes > static_cast<size_t>(end_ - next_)) [[unlikely]] {
      Grow(bytes);
    }
    T* items = reinterpret_cast<T*>(next_);
    next_ += bytes;
    return {items, count};
  }

  std::span<std::byte> Zeros(size_t bytes) {
    const std::span<std::byte> zeros = New<std::byte>(bytes);
    std::ranges::fill(zeros, std::byte{0});
    return zeros;
  }

  template <typename T>
  std::span<T> Copy(std::span<const T> items) {
    const std::span<T> copy = New<T>(items.size());
    for (size_t i = 0; i < items.size(); ++i) copy[i] = items[i];
    return copy;
  }

 private:
  static constexpr size_t kAlignment = 8;
  static constexpr size_t kInlineBytes = 4096;

  struct Block {
    Block* previous;
  };

  void Grow(size_t bytes);
  void FreeBlocks(const void* kept);

  alignas(kAlignment) std::byte inline_[kInlineBytes];
  std::byte* next_ = inline_;
  std::byte* end_ = inline_ + kInlineBytes;
  Block* blocks_ = nullptr;
};

// A list that grows inside an arena.
template <typename T>
class ArenaList {
 public:
  [[gnu::always_inline]] void Append(Arena& arena, const T& item) {
    if (storage_.empty()) {
      storage_ = arena.New<T>(4);
    } else if (size_ == storage_.size()) [[unlikely]] {
      Grow(arena);
    }
    storage_[size_++] = item;
  }

  std::span<T> items() const { return storage_.first(size_); }

 private:
  [[gnu::noinline]] void Grow(Arena& arena) {
    const std::span<T> larger = arena.New<T>(2 * size_ + 4);
    for (size_t i = 0; i < size_; ++i) larger[i] = storage_[i];
    storage_ = larger;
  }

  std::span<T> storage_;
  size_t size_ = 0;
};

}  // namespace opkiln
