#include "backends/opencl/api.h"

#include <dlfcn.h>

#include "core/errors.h"

namespace opkiln::opencl {
namespace {

Api OpenLoader() {
  void* loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) {
    Fail<DeviceError>("no OpenCL loader (", dlerror(),
                      "); install one, such as the package ocl-icd-libopencl1");
  }
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(loader, name));
    Require<DeviceError>(function != nullptr, "the OpenCL loader lacks ", name,
                         "; install one for OpenCL 1.2 or later");
  };
  Api api{};
  find(api.clGetPlatformIDs, "clGetPlatformIDs");
  find(api.clGetPlatformInfo, "clGetPlatformInfo");
  find(api.clGetDeviceIDs, "clGetDeviceIDs");
  find(api.clGetDeviceInfo, "clGetDeviceInfo");
  find(api.clCreateContext, "clCreateContext");
  find(api.clReleaseContext, "clReleaseContext");
  find(api.clCreateCommandQueue, "clCreateCommandQueue");
  find(api.clCreateBuffer, "clCreateBuffer");
  find(api.clReleaseMemObject, "clReleaseMemObject");
  find(api.clCreateProgramWithSource, "clCreateProgramWithSource");
  find(api.clCreateProgramWithBinary, "clCreateProgramWithBinary");
  find(api.clBuildProgram, "clBuildProgram");
  find(api.clGetProgramInfo, "clGetProgramInfo");
  find(api.clGetProgramBuildInfo, "clGetProgramBuildInfo");
  find(api.clReleaseProgram, "clReleaseProgram");
  find(api.clCreateKernel, "clCreateKernel");
  find(api.clGetKernelWorkGroupInfo, "clGetKernelWorkGroupInfo");
  find(api.clSetKernelArg, "clSetKernelArg");
  find(api.clEnqueueNDRangeKernel, "clEnqueueNDRangeKernel");
  find(api.clEnqueueWriteBuffer, "clEnqueueWriteBuffer");
  find(api.clEnqueueReadBuffer, "clEnqueueReadBuffer");
  find(api.clFlush, "clFlush");
  find(api.clFinish, "clFinish");
  return api;
}

const char* Meaning(cl_int code) {
  switch (code) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
      return " (out of device memory)";
    case CL_OUT_OF_HOST_MEMORY:
      return " (out of host memory)";
    case CL_OUT_OF_RESOURCES:
      return " (out of resources, or the device is lost)";
    default:
      return "";
  }
}

}  // namespace

const Api& Cl() {
  static const Api api = OpenLoader();
  return api;
}

CallError::CallError(const char* call, cl_int code, const std::string& details)
    : std::runtime_error(Join(call, " returned ", code, Meaning(code), details)), code(code) {}

}  // namespace opkiln::opencl
