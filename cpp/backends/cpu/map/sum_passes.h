#pragma once

#include <algorithm>

#include "backends/cpu/map/rows.h"

namespace opkiln::cpu {

// Sets `pass` up for each batch of inputs in turn, from source(input, slot), and calls run().
template <typename T, typename Input, typename Run>
void ForEachPass(SumPass<T>& pass, size_t inputs, Accumulator<T>* carry, Input source, Run run,
                 size_t per_pass = SumPass<T>::kMaxInputs) {
  for (size_t done = 0; done < inputs; done += pass.count) {
    pass.count = static_cast<int>(std::min<size_t>(inputs - done, per_pass));
    pass.carry_in = done > 0 ? carry : nullptr;
    pass.carry_out = done + pass.count < inputs ? carry : nullptr;
    for (int i = 0; i < pass.count; ++i) pass.src[i] = source(done + i, i);
    run();
  }
}

}  // namespace opkiln::cpu
