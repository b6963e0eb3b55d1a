// An OpenCL driver with one device, which keeps buffers but runs no kernel. It refuses calls that
// OpenCL 1.2 does not allow. FAKE_* variables set its limits, and `fake_fail` makes its calls fail.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxCalls = 32, kMaxArguments = 128 };

static const char kBinary[] = "a fake binary";
static const cl_icd_dispatch kDispatch;

// Any handle.
typedef struct {
  const cl_icd_dispatch* dispatch;
  char* bytes;
  size_t size;
  size_t argument_bytes[kMaxArguments];
} Object;

static Object platform = {&kDispatch};
static Object device = {&kDispatch};

static void* NewObject(void) {
  Object* object = calloc(1, sizeof(Object));
  object->dispatch = &kDispatch;
  return object;
}

static cl_ulong Setting(const char* name, cl_ulong otherwise) {
  const char* text = getenv(name);
  return text != NULL ? strtoull(text, NULL, 10) : otherwise;
}

// Faults and counts.

typedef struct {
  const char* name;
  int count;
  cl_int code;
  int failures_left;
} Call;

static Call* CallNamed(const char* name) {
  static Call calls[kMaxCalls];
  Call* call = calls;
  while (call->name != NULL && strcmp(call->name, name) != 0) ++call;
  if (call->name == NULL) call->name = strdup(name);
  return call;
}

void fake_fail(const char* name, cl_int code, int times) {
  CallNamed(name)->code = code;
  CallNamed(name)->failures_left = times;
}

int fake_count(const char* name) { return CallNamed(name)->count; }

static cl_int Enter(const char* name) {
  Call* call = CallNamed(name);
  ++call->count;
  if (call->failures_left == 0) return CL_SUCCESS;
  --call->failures_left;
  return call->code;
}

static void* Created(cl_int code, cl_int* code_out) {
  if (code_out != NULL) *code_out = code;
  return code == CL_SUCCESS ? NewObject() : NULL;
}

// Queries.

static cl_int Reply(const void* value, size_t size, size_t room, void* out, size_t* size_out) {
  if (out != NULL && room < size) return CL_INVALID_VALUE;
  if (out != NULL) memcpy(out, value, size);
  if (size_out != NULL) *size_out = size;
  return CL_SUCCESS;
}

#define TEXT(text) Reply(text, strlen(text) + 1, room, out, size_out)
#define VALUE(type, ...) \
  Reply((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, out, size_out)

static size_t DeviceGroupLimit(void) { return Setting("FAKE_DEVICE_GROUP", 1024); }
static size_t KernelGroupLimit(void) { return Setting("FAKE_KERNEL_GROUP", DeviceGroupLimit()); }
static size_t ItemLimit(void) { return Setting("FAKE_ITEMS", DeviceGroupLimit()); }
static cl_ulong BufferLimit(void) { return Setting("FAKE_BUFFER_BYTES", 64 << 20); }

static cl_int GetPlatformInfo(cl_platform_id id, cl_platform_info name, size_t room, void* out,
                              size_t* size_out) {
  if (name == CL_PLATFORM_EXTENSIONS) return TEXT("cl_khr_icd");
  return name == CL_PLATFORM_VERSION ? TEXT("OpenCL 1.2 fake") : TEXT("Fake");
}

static cl_int GetDeviceIDs(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id* out,
                           cl_uint* count) {
  if ((type & CL_DEVICE_TYPE_GPU) == 0 || Setting("FAKE_DEVICES", 1) == 0)
    return CL_DEVICE_NOT_FOUND;
  if (out != NULL) *out = (cl_device_id)&device;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

static cl_int GetDeviceInfo(cl_device_id id, cl_device_info name, size_t room, void* out,
                            size_t* size_out) {
  switch (name) {
    case CL_DEVICE_NAME:
      return TEXT("Fake GPU");
    case CL_DEVICE_VERSION:
      return Setting("FAKE_OLD", 0) ? TEXT("OpenCL 1.1 fake") : TEXT("OpenCL 1.2 fake");
    case CL_DEVICE_OPENCL_C_VERSION:
      return TEXT("OpenCL C 1.2 fake");
    case CL_DRIVER_VERSION:
      return Setting("FAKE_UPGRADED", 0) ? TEXT("2.0") : TEXT("1.0");
    case CL_DEVICE_PROFILE:
      return TEXT("FULL_PROFILE");
    case CL_DEVICE_EXTENSIONS:
      return Setting("FAKE_FP64", 1) ? TEXT("cl_khr_fp64") : TEXT("");
    case CL_DEVICE_TYPE:
      return VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE:
      return VALUE(cl_bool, CL_TRUE);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return VALUE(cl_bool, CL_FALSE);
    case CL_DEVICE_COMPILER_AVAILABLE:
      return VALUE(cl_bool, Setting("FAKE_COMPILER", 1));
    case CL_DEVICE_MAX_COMPUTE_UNITS:
      return VALUE(cl_uint, 4);
    case CL_DEVICE_ADDRESS_BITS:
      return VALUE(cl_uint, 64);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN:
      return VALUE(cl_uint, 1024);
    case CL_DEVICE_MAX_PARAMETER_SIZE:
      return VALUE(size_t, 1024);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return VALUE(size_t, DeviceGroupLimit());
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return VALUE(size_t, ItemLimit(), 1, 1);
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return VALUE(cl_device_fp_config, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
    case CL_DEVICE_DOUBLE_FP_CONFIG:
      return VALUE(cl_device_fp_config, Setting("FAKE_FP64", 1) ? CL_FP_DENORM | CL_FP_FMA : 0);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return VALUE(cl_ulong, 32 << 10);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return VALUE(cl_ulong, 4 * BufferLimit());
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return VALUE(cl_ulong, BufferLimit());
    default:
      return CL_INVALID_VALUE;
  }
}

// Contexts, queues and buffers.

static cl_context CreateContext(const cl_context_properties* properties, cl_uint count,
                                const cl_device_id* ids,
                                void (*notify)(const char*, const void*, size_t, void*), void* data,
                                cl_int* code) {
  return Created(Enter("clCreateContext"), code);
}

static cl_int ReleaseContext(cl_context context) { return Enter("clReleaseContext"); }

static cl_command_queue CreateCommandQueue(cl_context context, cl_device_id id,
                                           cl_command_queue_properties properties, cl_int* code) {
  return Created(Enter("clCreateCommandQueue"), code);
}

static cl_int Flush(cl_command_queue queue) { return Enter("clFlush"); }
static cl_int Finish(cl_command_queue queue) { return Enter("clFinish"); }

static cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                           cl_int* code) {
  const int fits = size > 0 && size <= BufferLimit();
  Object* buffer = Created(fits ? Enter("clCreateBuffer") : CL_INVALID_BUFFER_SIZE, code);
  if (buffer == NULL) return NULL;
  buffer->bytes = calloc(size, 1);
  buffer->size = size;
  return (cl_mem)buffer;
}

static cl_int ReleaseMemObject(cl_mem buffer) {
  free(((Object*)buffer)->bytes);
  free(buffer);
  return Enter("clReleaseMemObject");
}

static cl_int WriteBuffer(cl_command_queue queue, cl_mem handle, cl_bool blocking, size_t offset,
                          size_t size, const void* src, cl_uint waits, const cl_event* events,
                          cl_event* event) {
  const Object* buffer = (Object*)handle;
  if (size == 0 || offset + size > buffer->size) return CL_INVALID_VALUE;
  memcpy(buffer->bytes + offset, src, size);
  return Enter("clEnqueueWriteBuffer");
}

static cl_int ReadBuffer(cl_command_queue queue, cl_mem handle, cl_bool blocking, size_t offset,
                         size_t size, void* dst, cl_uint waits, const cl_event* events,
                         cl_event* event) {
  const Object* buffer = (Object*)handle;
  if (size == 0 || offset + size > buffer->size) return CL_INVALID_VALUE;
  memcpy(dst, buffer->bytes + offset, size);
  return Enter("clEnqueueReadBuffer");
}

// Programs and kernels.

static cl_program CreateWithSource(cl_context context, cl_uint count, const char** texts,
                                   const size_t* lengths, cl_int* code) {
  return Created(Enter("clCreateProgramWithSource"), code);
}

static cl_program CreateWithBinary(cl_context context, cl_uint count, const cl_device_id* ids,
                                   const size_t* sizes, const unsigned char** binaries,
                                   cl_int* status, cl_int* code) {
  // A real driver may crash on a damaged binary.
  if (*sizes != sizeof(kBinary) || memcmp(*binaries, kBinary, sizeof(kBinary)) != 0) abort();
  return Created(Enter("clCreateProgramWithBinary"), code);
}

static cl_int BuildProgram(cl_program program, cl_uint count, const cl_device_id* ids,
                           const char* options, void (*notify)(cl_program, void*), void* data) {
  // The device does not claim this ability.
  if (strstr(options, "-cl-fp32-correctly-rounded") != NULL) return CL_INVALID_BUILD_OPTIONS;
  return Enter("clBuildProgram");
}

static cl_int GetProgramInfo(cl_program program, cl_program_info name, size_t room, void* out,
                             size_t* size_out) {
  if (name == CL_PROGRAM_BINARY_SIZES) return VALUE(size_t, sizeof(kBinary));
  if (name != CL_PROGRAM_BINARIES || room < sizeof(char*)) return CL_INVALID_VALUE;
  memcpy(*(char**)out, kBinary, sizeof(kBinary));
  return Enter("clGetProgramInfo");
}

static cl_int GetProgramBuildInfo(cl_program program, cl_device_id id, cl_program_build_info name,
                                  size_t room, void* out, size_t* size_out) {
  // A log is in no stated encoding.
  return Setting("FAKE_LATIN_LOG", 0) ? TEXT("line 7: the fake compiler objects \xE9")
                                      : TEXT("line 7: the fake compiler objects");
}

static cl_int ReleaseProgram(cl_program program) {
  free(program);
  return Enter("clReleaseProgram");
}

static cl_kernel CreateKernel(cl_program program, const char* name, cl_int* code) {
  return Created(Enter("clCreateKernel"), code);
}

static cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id id,
                                     cl_kernel_work_group_info name, size_t room, void* out,
                                     size_t* size_out) {
  return name == CL_KERNEL_WORK_GROUP_SIZE ? VALUE(size_t, KernelGroupLimit()) : CL_INVALID_VALUE;
}

static cl_int SetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (index >= kMaxArguments) return CL_INVALID_ARG_INDEX;
  ((Object*)kernel)->argument_bytes[index] = size;
  return Enter("clSetKernelArg");
}

static cl_int EnqueueKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                            const size_t* offset, const size_t* items, const size_t* group,
                            cl_uint waits, const cl_event* events, cl_event* event) {
  size_t argument_bytes = 0;
  for (int i = 0; i < kMaxArguments; ++i) argument_bytes += ((Object*)kernel)->argument_bytes[i];
  if (argument_bytes > 1024) return CL_INVALID_KERNEL_ARGS;
  // ROCm has this limit.
  if (*items == 0 || *items > UINT32_MAX) return CL_INVALID_GLOBAL_WORK_SIZE;
  if (*group == 0 || *group > KernelGroupLimit() || *items % *group != 0)
    return CL_INVALID_WORK_GROUP_SIZE;
  if (*group > ItemLimit()) return CL_INVALID_WORK_ITEM_SIZE;
  return Enter("clEnqueueNDRangeKernel");
}

static const cl_icd_dispatch kDispatch = {
    .clGetPlatformInfo = GetPlatformInfo,
    .clGetDeviceIDs = GetDeviceIDs,
    .clGetDeviceInfo = GetDeviceInfo,
    .clCreateContext = CreateContext,
    .clReleaseContext = ReleaseContext,
    .clCreateCommandQueue = CreateCommandQueue,
    .clFlush = Flush,
    .clFinish = Finish,
    .clCreateBuffer = CreateBuffer,
    .clReleaseMemObject = ReleaseMemObject,
    .clEnqueueWriteBuffer = WriteBuffer,
    .clEnqueueReadBuffer = ReadBuffer,
    .clCreateProgramWithSource = CreateWithSource,
    .clCreateProgramWithBinary = CreateWithBinary,
    .clBuildProgram = BuildProgram,
    .clGetProgramInfo = GetProgramInfo,
    .clGetProgramBuildInfo = GetProgramBuildInfo,
    .clReleaseProgram = ReleaseProgram,
    .clCreateKernel = CreateKernel,
    .clGetKernelWorkGroupInfo = GetKernelWorkGroupInfo,
    .clSetKernelArg = SetKernelArg,
    .clEnqueueNDRangeKernel = EnqueueKernel,
};

// What a loader looks for.

static cl_int GetPlatformIDs(cl_uint room, cl_platform_id* out, cl_uint* count) {
  if (out != NULL) *out = (cl_platform_id)&platform;
  if (count != NULL) *count = 1;
  return CL_SUCCESS;
}

void* clGetExtensionFunctionAddress(const char* name) {
  if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0) return GetPlatformIDs;
  return strcmp(name, "clGetPlatformInfo") == 0 ? GetPlatformInfo : NULL;
}
