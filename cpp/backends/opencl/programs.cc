#include "backends/opencl/programs.h"

#include <memory>

#include "backends/gpu/source.h"

namespace opkiln::opencl {
namespace {

using ProgramHolder =
    std::unique_ptr<ClProgram,
                    decltype([](cl_program program) { Cl().clReleaseProgram(program); })>;

// OpenCL 1.2 cannot pass buffers in an array, so each is an argument.
std::string BufferMacros(int slot_count) {
  std::string arguments;
  std::string choice;
  for (int i = 0; i < slot_count; ++i) {
    arguments += Join(i > 0 ? ", " : "", "__global char* buffer", i);
    choice += i + 1 < slot_count ? Join("(i) == ", i, " ? buffer", i, " : ") : Join("buffer", i);
  }
  return Join("#define BUFFERS ", arguments, "\n#define BUFFER(i) (", choice, ")\n");
}

// Null if the driver will not have the binary.
cl_kernel FromBinary(cl_context context, cl_device_id device, const std::string& binary,
                     const std::string& options) {
  if (binary.empty()) return nullptr;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  const ProgramHolder program(
      Cl().clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, nullptr));
  if (!program || Cl().clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr,
                                      nullptr) != CL_SUCCESS)
    return nullptr;
  return Cl().clCreateKernel(program.get(), "run", nullptr);
}

// Empty if the driver gives none.
std::string BinaryOf(cl_program program) {
  size_t size = 0;
  if (Cl().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr) !=
      CL_SUCCESS)
    return "";
  std::string binary(size, '\0');
  char* bytes = binary.data();
  if (Cl().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(bytes), static_cast<void*>(&bytes),
                            nullptr) != CL_SUCCESS)
    return "";
  return binary;
}

}  // namespace

std::string SourceFor(const gpu::KernelLaunch& launch) {
  return BufferMacros(launch.slot_count) + gpu::SourceOf(launch, "backends/opencl/prelude.inc");
}

// A kernel keeps its program alive.
cl_kernel BuildKernel(cl_context context, const FoundDevice& device, const gpu::ProgramCache& cache,
                      const gpu::KernelLaunch& launch) {
  const std::string source = SourceFor(launch);
  const std::string options = Join(
      "-cl-std=CL1.2 -w", device.divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  const std::string key = Join(device.identity, "\n", options, "\n", source);
  if (cl_kernel cached = FromBinary(context, device.id, cache.Load(key), options)) return cached;

  cl_int code = CL_SUCCESS;
  const char* text = source.c_str();
  const ProgramHolder program(Cl().clCreateProgramWithSource(context, 1, &text, nullptr, &code));
  Check(code, "clCreateProgramWithSource");
  code = Cl().clBuildProgram(program.get(), 1, &device.id, options.c_str(), nullptr, nullptr);
  if (code != CL_SUCCESS) {
    const std::string log = QueryText("clGetProgramBuildInfo", [&](auto... result) {
      return Cl().clGetProgramBuildInfo(program.get(), device.id, CL_PROGRAM_BUILD_LOG, result...);
    });
    throw CallError(
        "clBuildProgram", code,
        Join(" for the kernel ", gpu::NameOf(launch.kernel), " with ", options, "\n", log));
  }
  if (const std::string binary = BinaryOf(program.get()); !binary.empty()) cache.Store(key, binary);
  cl_kernel built = Cl().clCreateKernel(program.get(), "run", &code);
  Check(code, "clCreateKernel");
  return built;
}

}  // namespace opkiln::opencl
