// Row kernels are the vector loops of the CPU back end. Each family of kernels has a table of
// function pointers to its own, in its rows.h, and a copy of that table for each instruction set.
// No row kernel reads or writes outside its rows unless it says so.
#pragma once

#include <tuple>
#include <vector>

#include "kernels/types.h"

namespace opkiln {

// They are not defined here, so that a change to one family rebuilds no other.
struct MoveKernels;
struct MapKernels;
struct ReduceKernels;
struct MatMulKernels;
struct WindowKernels;

struct SimdTables {
  const char* isa;
  const MoveKernels* move;
  const MapKernels* map;
  const ReduceKernels* reduce;
  const MatMulKernels* matmul;
  const WindowKernels* window;
};

// The tables of each instruction set that this build has and the processor runs, best first.
const std::vector<SimdTables>& SupportedSimdTables();

// A Kernels<T> for each type of a list.
template <template <typename> typename Kernels, typename List>
struct ByType;

template <template <typename> typename Kernels, typename... Ts>
struct ByType<Kernels, const Types<Ts...>> {
  template <typename T>
  const Kernels<T>& For() const {
    return std::get<Kernels<T>>(all);
  }
  template <typename Visit>
  void ForEach(Visit visit) {
    (visit(std::get<Kernels<Ts>>(all)), ...);
  }

  std::tuple<Kernels<Ts>...> all;
};

}  // namespace opkiln
