"""Mesa keeps a kernel's arguments out of scratch memory. It runs only under on_mesa.sh."""

import ctypes
import re
from ctypes import byref, c_size_t, c_uint64, c_void_p

import pytest
from gpu_kernels import sources

ALL_DEVICES, PRIVATE_MEM_SIZE = 0xFFFFFFFF, 0x11B4
# Mesa keeps some small structs in memory. The arguments that matter are larger.
MOST_BYTES = 280
# A map's arguments are copied, and attention holds 64 sums in an array.
ALLOWED = {"map": 1200, "attention": 600}
ONE_OF_EACH_BODY = {
    name.partition("<")[0]: name
    for name in reversed(sources("opencl"))
    if re.search("<(float|uint)32 x 1>", name)
}


def scratch_bytes(source):
    cl = ctypes.CDLL("libOpenCL.so.1")
    for maker in (cl.clCreateContext, cl.clCreateProgramWithSource, cl.clCreateKernel):
        maker.restype = c_void_p
    platform, device, size = c_void_p(), c_void_p(), c_uint64()
    assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
    assert cl.clGetDeviceIDs(platform, c_uint64(ALL_DEVICES), 1, byref(device), None) == 0
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    text = ctypes.c_char_p(source.encode())
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(text), None, None))
    assert cl.clBuildProgram(program, 1, byref(device), b"-cl-std=CL1.2 -w", None, None) == 0
    kernel = c_void_p(cl.clCreateKernel(program, b"run", None))
    query = (PRIVATE_MEM_SIZE, c_size_t(8), byref(size), None)
    assert cl.clGetKernelWorkGroupInfo(kernel, device, *query) == 0
    return size.value


@pytest.mark.parametrize("body", ONE_OF_EACH_BODY)
def test_the_arguments_are_not_copied(body):
    found = scratch_bytes(sources("opencl")[ONE_OF_EACH_BODY[body]])
    assert found <= ALLOWED.get(body, MOST_BYTES)
    assert found > MOST_BYTES or body not in ALLOWED, "take it off the list"
