// Turns a built-in driver's exceptions into the statuses of the Driver interface.
#pragma once

#include <exception>
#include <string>

#include "backends/gpu/driver.h"

namespace opkiln::gpu {

inline thread_local std::string last_error;

inline const char* LastError() { return last_error.c_str(); }

// An Error has the `code` of the call that failed.
template <typename Error, typename Body, typename IsMemory>
Status Guarded(Body body, IsMemory is_out_of_memory) noexcept {
  try {
    body();
    return Status::kOk;
  } catch (const Error& error) {
    last_error = error.what();
    return is_out_of_memory(error.code) ? Status::kOutOfMemory : Status::kFailed;
  } catch (const std::exception& error) {
    last_error = error.what();
    return Status::kFailed;
  }
}

}  // namespace opkiln::gpu
