#include "core/arena.h"

#include <algorithm>
#include <new>
#include <utility>

namespace opkiln {

void Arena::Grow(size_t bytes) {
  constexpr size_t kBlockBytes = size_t{32} << 10;
  bytes = std::max(bytes, kBlockBytes);
  blocks_ = new (::operator new(sizeof(Block) + bytes)) Block{blocks_};
  next_ = reinterpret_cast<std::byte*>(blocks_ + 1);
  end_ = next_ + bytes;
}

void Arena::FreeBlocks(const void* kept) {
  while (blocks_ != kept) ::operator delete(std::exchange(blocks_, blocks_->previous));
}

}  // namespace opkiln
