"""The CUDA driver's own declarations, held to the real cuda.h and nvrtc.h by the compiler."""

import re
import subprocess

from vendors import CUDA_RUNTIME, NVRTC, REPOSITORY

_HEADER = REPOSITORY / "cpp/backends/cuda/api.h"

_START = """
#include <cuda.h>
#include <nvrtc.h>

#include <type_traits>

#include "backends/cuda/api.h"
namespace ours = opkiln::cuda;

// A real type as the driver spells it: with its own handles, and an int for an enum of that size.
template <typename T> struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
  static_assert([] { if constexpr (std::is_enum_v<T>) return sizeof(T) == sizeof(int);
                     else return true; }());
};
template <typename T> using OursOf = typename Ours<T>::Type;
template <typename T> struct Ours<T*> { using Type = OursOf<T>*; };
template <typename T> struct Ours<const T> { using Type = const OursOf<T>; };
template <typename R, typename... A> struct Ours<R(A...)> { using Type = OursOf<R>(OursOf<A>...); };
"""


def test_constants_and_signatures_match_the_real_headers(tmp_path):
    text = _HEADER.read_text()
    constants = re.findall(r"constexpr \w+ (\w+) =", text)
    types = re.findall(r"using (\w+) =", text)
    handles = re.findall(r"using (\w+) = struct", text)
    calls = re.findall(r"X\(((?:cu|nvrtc)[A-Z]\w+)", text)
    assert handles
    assert set(constants) == set(re.findall(r"\b(?:CU|CUDA|NVRTC)_\w+", text))
    assert set(calls) | set(types) >= set(re.findall(r"\b(?:cu|nvrtc)[A-Z]\w+", text))

    lines = [_START]
    lines += [f"template <> struct Ours<{h}> {{ using Type = ours::{h}; }};" for h in handles]
    lines += [f"static_assert(std::is_same_v<OursOf<{t}>, ours::{t}>);" for t in types]
    lines += [f"static_assert(ours::{name} == {name});" for name in constants]
    for call in calls:
        api = "DriverApi" if call.startswith("cu") else "NvrtcApi"
        member = f"decltype(ours::{api}::{call})"
        lines += [f"static_assert(std::is_same_v<OursOf<decltype(&{call})>, {member}>);"]
        lines += [f"#ifdef {call}", f"#error {call} has a later version", "#endif"]
    source = tmp_path / "check.cc"
    source.write_text("\n".join(lines))
    folders = [REPOSITORY / "cpp", CUDA_RUNTIME / "include", NVRTC / "include"]
    includes = [f"-I{folder}" for folder in folders]
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", *includes, source], check=True)
