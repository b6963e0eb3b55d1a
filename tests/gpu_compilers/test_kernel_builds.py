"""Every kernel builds for the GPUs of NVIDIA, AMD and Intel, and keeps its values in registers."""

import re

import pytest
from allowed_scratch import ALLOWED
from gpu_kernels import sources
from vendors import (
    NVRTC_OPTIONS,
    OPENCL_OPTIONS,
    REPOSITORY,
    VENDORS,
    BuildError,
    nvidia_ptx,
    nvidia_scratch_bytes,
)

each_vendor = pytest.mark.parametrize("vendor", VENDORS, ids=lambda vendor: vendor.name)


@pytest.mark.parametrize(
    ("vendor", "kernel"),
    [pytest.param(v, name, id=f"{v.name}-{name}") for v in VENDORS for name in sources(v.driver)],
)
def test_a_kernel_builds_with_no_scratch_but_what_is_allowed(vendor, kernel):
    scratch = vendor.scratch_bytes(sources(vendor.driver)[kernel])
    entries = [entry for entry in ALLOWED if entry.covers(vendor, kernel)]
    assert scratch <= max((entry.most_bytes for entry in entries), default=0)
    assert scratch > 0 or not entries, "it needs no scratch now: take it off the list"


@pytest.mark.parametrize("entry", ALLOWED, ids=lambda entry: f"{entry.vendor.name}-{entry.kernels}")
def test_each_allowance_names_a_kernel(entry):
    assert any(entry.covers(entry.vendor, name) for name in sources(entry.vendor.driver))


@each_vendor
def test_scratch_and_errors_are_noticed(vendor):
    if vendor.driver == "cuda":
        head, index = 'extern "C" __global__ void run(int* x)', "threadIdx.x"
    else:
        head, index = "__kernel void run(__global int* x)", "get_global_id(0)"
    body = f"int a[4096]; for (int k = 0; k < x[0]; ++k) a[x[k]] = k; x[{index}] = a[x[{index}]];"
    assert vendor.scratch_bytes(f"{head} {{ {body} }}") >= 4096 * 4
    with pytest.raises(BuildError, match="missing"):
        vendor.scratch_bytes(f"{head} {{ x[0] = missing; }}")


@pytest.mark.parametrize("kernel", [n for n in sources("cuda") if re.search(r"float16 x 4>", n)])
def test_nvidia_loads_four_halves_at_once(kernel):
    ptx = nvidia_ptx(sources("cuda")[kernel])
    assert re.search(r"ld\.global(\.nc)?\.(v4\.[bu]16|v2\.[bu]32|[bu]64)", ptx)
    if kernel.startswith(("add_n", "pool", "depthwise")):  # These read nothing but vectors.
        assert not re.search(r"ld\.global(\.nc)?\.[bu]16", ptx)


@pytest.mark.parametrize(
    "kernel", ["map<float16 x 4> Add", "join<uint32 x 4>", "add_n<uint8 x 16>"]
)
def test_the_prelude_builds_for_an_nvidia_gpu_without_grid_constants(kernel):
    nvidia_scratch_bytes(sources("cuda")[kernel], capability=52)


@pytest.mark.parametrize(("driver", "used"), [("cuda", NVRTC_OPTIONS), ("opencl", OPENCL_OPTIONS)])
def test_the_options_are_those_of_the_driver(driver, used):
    text = (REPOSITORY / f"cpp/backends/{driver}/programs.cc").read_text()
    options = " ".join(re.findall(r'" ?(-[^"]+)"', text)).split()
    assert [option for option in options if option != "-arch="] == used
