// Stands in for both libcuda and NVRTC on a machine with no NVIDIA GPU. It builds a kernel's text
// with the host's compiler, and runs a block's threads as fibres. A misaligned access traps, as it
// does on a GPU. It shows nothing about NVIDIA's generated code, races or asynchrony.
//
// CUDA_STAND_IN names a fault to act out: old, no-device, forked, suspended, build, memory or lost.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>
#include <vector>

#include "backends/cuda/api.h"

namespace opkiln::cuda {

struct RunningThread {  // As in on_host.h.
  unsigned thread;
  unsigned block;
  unsigned threads;
  void (*barrier)();
};
struct Function {
  void (*run)(void** arguments);
  RunningThread* running;
};
struct Module : Function {};
struct NvrtcProgram {
  std::string source;
  std::string log;
  std::string image;  // Its length, and then a shared library.
};

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr int kInvalidContext = 201;

bool ActsOut(const char* fault) {
  const char* chosen = std::getenv("CUDA_STAND_IN");  // NOLINT(concurrency-mt-unsafe)
  return chosen != nullptr && std::strcmp(chosen, fault) == 0;
}

thread_local int pushed_contexts = 0;
std::recursive_mutex stream;  // Work runs at once, one call at a time.
int sticky_error = CUDA_SUCCESS;

template <typename Body>
int InContext(Body body) {
  const std::scoped_lock lock(stream);
  if (pushed_contexts == 0) return kInvalidContext;
  if (sticky_error == CUDA_SUCCESS) body();
  return sticky_error;
}

// swapcontext makes a system call, so it only starts a fibre. These jumps switch between them.
struct Fibres {
  using Jump = void* [5];

  [[gnu::noinline]] static void To(Jump target) { __builtin_longjmp(target, 1); }
  [[gnu::noinline]] static void Switch(Jump from, Jump target) {
    if (__builtin_setjmp(from) == 0) To(target);
  }

  static void Yield() { Switch(threads[kernel->running->thread], scheduler); }
  static void Work() {
    for (;; Yield()) {
      kernel->run(arguments);
      ++finished;
    }
  }

  [[gnu::noinline]] static void Resume(unsigned thread) {
    kernel->running->thread = thread;
    if (thread < started) return Switch(scheduler, threads[thread]);
    constexpr size_t kStackBytes = 128 << 10;
    static ucontext_t context;
    ++started;
    getcontext(&context);
    context.uc_stack = {std::malloc(kStackBytes), 0, kStackBytes};
    makecontext(&context, Work, 0);
    if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
  }

  // False if some threads ended while others waited at a barrier.
  static bool RunBlock() {
    RunningThread& running = *kernel->running;
    running.barrier = Yield;
    finished = 0;
    Resume(0);
    if (finished == 1) {  // It met no barrier, so the others need no fibres.
      running.barrier = [] { finished = 0; };
      for (running.thread = 1; running.thread < running.threads; ++running.thread)
        kernel->run(arguments);
      return finished == 1;
    }
    for (unsigned thread = 1; thread < running.threads; ++thread) Resume(thread);
    while (finished == 0) {
      for (unsigned thread = 0; thread < running.threads; ++thread) Resume(thread);
    }
    return finished == running.threads;
  }

  static inline const Function* kernel;
  static inline void** arguments;
  static inline unsigned started;
  static inline unsigned finished;
  static inline Jump scheduler;
  static inline Jump threads[kMaxThreads];
};

std::string Contents(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

void* HostAddress(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <typename T, typename U>
int Give(T* result, U value) {
  *result = value;
  return CUDA_SUCCESS;
}

int GiveText(char* result, const std::string& text) {
  std::memcpy(result, text.c_str(), text.size() + 1);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// The tests read these.
int stream_waits = 0;
int context_waits = 0;

int cuInit(unsigned) {
  if (ActsOut("forked")) return CUDA_ERROR_NOT_INITIALIZED;
  if (ActsOut("suspended")) return CUDA_ERROR_UNKNOWN;
  return ActsOut("no-device") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
int cuDriverGetVersion(int* version) { return Give(version, ActsOut("old") ? 11040 : 12090); }
int cuGetErrorName(CUresult, const char** name) { return Give(name, "CUDA_ERROR"); }
int cuDeviceGetCount(int* count) { return Give(count, 1); }
int cuDeviceGet(CUdevice* device, int ordinal) { return Give(device, ordinal); }
int cuDeviceGetName(char* name, int, CUdevice) {
  return GiveText(name, "Stand-in for an NVIDIA GPU");
}
int cuDeviceTotalMem_v2(size_t* bytes, CUdevice) { return Give(bytes, size_t{8} << 30); }
int cuDeviceGetAttribute(int* value, int which, CUdevice) {
  if (which == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return Give(value, kMaxThreads);
  if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK) return Give(value, 48 << 10);
  if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return Give(value, 132);
  return Give(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
int cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return Give(context, reinterpret_cast<CUcontext>(&stream));
}
int cuCtxPushCurrent_v2(CUcontext) { return Give(&pushed_contexts, pushed_contexts + 1); }
int cuCtxPopCurrent_v2(CUcontext*) { return Give(&pushed_contexts, pushed_contexts - 1); }

int cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  void* memory = nullptr;
  if (ActsOut("memory") || posix_memalign(&memory, 256, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  return InContext([&] { *address = reinterpret_cast<uintptr_t>(memory); });
}
int cuMemFree_v2(CUdeviceptr address) {
  return InContext([&] { std::free(HostAddress(address)); });
}
int cuMemcpyHtoD_v2(CUdeviceptr dst, const void* src, size_t bytes) {
  return InContext([&] { std::memcpy(HostAddress(dst), src, bytes); });
}
int cuMemcpyDtoH_v2(void* dst, CUdeviceptr src, size_t bytes) {
  return InContext([&] { std::memcpy(dst, HostAddress(src), bytes); });
}
int cuStreamSynchronize(CUstream) {
  return InContext([] { ++stream_waits; });
}
int cuCtxSynchronize() {
  return InContext([] { ++context_waits; });
}

int cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr int kInvalidImage = 200;
  char* library = nullptr;
  const size_t size = std::strtoul(static_cast<const char*>(image), &library, 10);
  // The loader knows a library by its path, so each has a new one.
  std::string path = std::filesystem::temp_directory_path() / "kernel-XXXXXX";
  const int file = mkstemp(path.data());
  const bool is_whole = write(file, library + 1, size) == static_cast<ssize_t>(size);
  void* loaded = is_whole ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  close(file);
  unlink(path.c_str());
  if (loaded == nullptr) return kInvalidImage;
  return InContext([&] {
    *module = new Module{{reinterpret_cast<void (*)(void**)>(dlsym(loaded, "enter")),
                          static_cast<RunningThread*>(dlsym(loaded, "running"))}};
  });
}
int cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return Give(function, module);
}

// As on a GPU, a kernel's failure shows in a later call.
int cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                   unsigned, unsigned, unsigned, CUstream, void** arguments, void**) {
  const std::scoped_lock lock(stream);
  bool failed = ActsOut("lost");
  const int status = InContext([&] {
    Fibres::kernel = kernel;
    Fibres::arguments = arguments;
    kernel->running->threads = threads;
    for (unsigned& block = kernel->running->block = 0; !failed && block < blocks; ++block)
      failed = !Fibres::RunBlock();
  });
  if (failed) sticky_error = CUDA_ERROR_LAUNCH_FAILED;
  return status;
}

int nvrtcVersion(int* major, int* minor) { return Give(major, 0) + Give(minor, 0); }
int nvrtcGetNumSupportedArchs(int* count) { return Give(count, 1); }
int nvrtcGetSupportedArchs(int* capabilities) { return Give(capabilities, 90); }
int nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                       const char* const*, const char* const*) {
  return Give(program, new NvrtcProgram{source, {}, {}});
}
int nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return Give(program, nullptr);
}

int nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  constexpr int kCompilationError = 6;
  std::string folder = std::filesystem::temp_directory_path() / "kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return kCompilationError;
  std::ofstream(folder + "/kernel.cc")
      << (ActsOut("build") ? "#error acted out\n" : "") << program->source
      << "\nextern \"C\" void enter(void** arguments) { CallWith(run, arguments); }\n";
  const std::string command = "cd '" + folder +
                              "' && c++ -std=c++17 -O1 -w -shared -fPIC "
                              "-ffp-contract=off -fno-strict-aliasing -fwrapv -fsanitize=alignment "
                              "-fsanitize-undefined-trap-on-error "
                              "-include '" ON_HOST_HEADER "' kernel.cc -o kernel.so 2>log";
  // NOLINTNEXTLINE(bugprone-command-processor, cert-env33-c, concurrency-mt-unsafe)
  const bool built = std::system(command.c_str()) == 0;
  const std::string library = Contents(folder + "/kernel.so");
  program->image = std::to_string(library.size()) + " " + library;
  program->log = Contents(folder + "/log");
  std::filesystem::remove_all(folder);
  return built ? NVRTC_SUCCESS : kCompilationError;
}
int nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return Give(size, program->log.size() + 1);
}
int nvrtcGetProgramLog(nvrtcProgram program, char* log) { return GiveText(log, program->log); }
int nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return Give(size, program->image.size() + 1);
}
int nvrtcGetCUBIN(nvrtcProgram program, char* image) { return GiveText(image, program->image); }
int nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(nvrtcProgram program, char* image) { return nvrtcGetCUBIN(program, image); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace opkiln::cuda
