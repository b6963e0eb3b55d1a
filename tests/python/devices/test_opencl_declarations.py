"""The driver's own declarations of OpenCL, held to the real headers by the compiler."""

import re

from support import REPOSITORY
from support.processes import run

_HEADER = REPOSITORY / "cpp/backends/opencl/api.h"

_START = """
#include <type_traits>

#include "backends/opencl/api.h"
namespace ours = opkiln::opencl;
{saved_constants}

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

// Our type, with the real handles in place of ours.
template <typename T> struct Real {{ using Type = T; }};
template <typename T> using RealOf = typename Real<T>::Type;
template <typename T> struct Real<T*> {{ using Type = RealOf<T>*; }};
template <typename T> struct Real<const T> {{ using Type = const RealOf<T>; }};
template <typename R, typename... A> struct Real<R(A...)> {{
  using Type = RealOf<R>(RealOf<A>...);
}};
"""


def test_constants_and_signatures_match_the_real_headers(tmp_path):
    text = _HEADER.read_text()
    constants = re.findall(r"constexpr \w+ (CL_\w+) =", text)
    handles = re.findall(r"using (cl_\w+) = struct", text)
    calls = re.findall(r"\(\*(cl[A-Z]\w+)\)", text)
    assert handles
    assert set(constants) == set(re.findall(r"\bCL_\w+", text))
    assert set(calls) == set(re.findall(r"\bcl[A-Z]\w+", text))

    saved = "\n".join(f"constexpr auto our_{name} = ours::{name};" for name in constants)
    lines = [_START.format(saved_constants=saved)]
    lines += [f"template <> struct Real<ours::{h}> {{ using Type = {h}; }};" for h in handles]
    lines += [f"static_assert(our_{name} == {name});" for name in constants]
    lines += [
        f"static_assert(std::is_same_v<RealOf<decltype(ours::Api::{call})>, decltype(&{call})>);"
        for call in calls
    ]
    source = tmp_path / "check.cc"
    source.write_text("\n".join(lines))
    run(["c++", "-std=c++20", "-fsyntax-only", "-I", REPOSITORY / "cpp", source])
