cmake_minimum_required(VERSION 3.25...4.1)
project(opkiln LANGUAGES CXX)

option(OPKILN_PYTHON "Build the Python module" ON)
option(OPKILN_TESTS "Build the C++ tests" OFF)
option(OPKILN_UNITY "Compile files in batches: a quicker full build, slower rebuilds" ON)
set(OPKILN_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

set(OPKILN_ICPX "$ENV{OPKILN_ICPX}")  # The DPC++ compiler. With it, the SYCL plugin is built.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

if(OPKILN_SANITIZE)
  add_compile_options(-fsanitize=${OPKILN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OPKILN_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(third_party/dependencies.cmake)

# The compiler may not fuse a multiply and an add by itself: results would vary by instruction set.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off)
include_directories(cpp)
set(generated ${CMAKE_BINARY_DIR}/generated)
include_directories(SYSTEM ${generated})
include(cpp/backends/gpu/sources.cmake)

# Everything but the bindings, shared by the module and the C++ tests. Most of a file's build time
# is its headers, so a folder's files are compiled together, and their private names must differ.
set(families move map reduce matmul window)
list(TRANSFORM families PREPEND backends/cpu/ OUTPUT_VARIABLE family_folders)
add_library(opkiln STATIC cpp/backends/cpu/simd/tables.cc)
foreach(folder core ops ops/onnx backends/cpu ${family_folders} backends/gpu backends/opencl backends/cuda runtime graph)
  file(GLOB sources CONFIGURE_DEPENDS cpp/${folder}/*.cc)
  string(REPLACE / _ batch ${folder})
  target_sources(opkiln PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${batch})
endforeach()
target_link_libraries(opkiln PUBLIC Threads::Threads PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
target_compile_options(opkiln PRIVATE -fno-tree-slp-vectorize)
set_target_properties(opkiln PROPERTIES UNITY_BUILD ${OPKILN_UNITY} UNITY_BUILD_MODE GROUP)

# Compiles row kernels for one instruction set. Highway's pragmas enable it, never -march.
function(opkiln_row_kernels family target pattern)
  set(name simd_${family}_${target})
  file(GLOB sources CONFIGURE_DEPENDS cpp/backends/cpu/${family}/simd/${pattern})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE hwy::hwy)
  target_compile_definitions(${name} PRIVATE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${target})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${OPKILN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  # Traps are masked while kernels run. Saying so lets the compiler vectorise the casts.
  target_compile_options(${name} PRIVATE -fno-trapping-math)
  # gcc would leave one vector's long chain of operations ahead of the next one's, to wait on itself.
  if(family STREQUAL map AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT target STREQUAL SSE2)
    target_compile_options(${name} PRIVATE -fschedule-insns -fsched-pressure)
  endif()
  if(OPKILN_SANITIZE MATCHES address)  # These two checks would keep every vector in memory.
    target_compile_options(${name} PRIVATE -fno-sanitize-address-use-after-scope -fno-sanitize=null)
  endif()
  target_sources(opkiln PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets NEON_WITHOUT_AES)
else()
  set(simd_targets SSE2 AVX2 AVX3)
  # Of what later AVX-512 processors add, only byte permutes matter.
  opkiln_row_kernels(move AVX3_DL shuffle.cc)
endif()
foreach(family ${families})
  foreach(target ${simd_targets})
    opkiln_row_kernels(${family} ${target} *.cc)
  endforeach()
endforeach()

if(OPKILN_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cc)
  # Not pybind11_add_module, whose link-time optimisation is slow to build and gains nothing here.
  Python_add_library(_core MODULE WITH_SOABI ${bindings})
  target_link_libraries(_core PRIVATE opkiln pybind11::headers Python::NumPy dlpack::dlpack
                        protozero::protozero)
  target_compile_definitions(_core PRIVATE OPKILN_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
  # One translation unit parses pybind11 once, and lets a small call inline from end to end.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # A tiny call makes a dozen calls into Python. Packing scalars into vectors stalls its next loads.
  target_compile_options(_core PRIVATE -fno-plt -fno-tree-slp-vectorize)
  if(OPKILN_SANITIZE MATCHES undefined)  # Catching a thread's forced unwind binds a null reference.
    target_compile_options(_core PRIVATE -fno-sanitize=null)
  endif()
  install(TARGETS _core DESTINATION opkiln)
  if(OPKILN_ICPX)
    include(cpp/backends/sycl/plugin.cmake)
  endif()
endif()

if(OPKILN_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS tests/cpp/*.cc)
  add_executable(opkiln_tests EXCLUDE_FROM_ALL ${tests})
  target_link_libraries(opkiln_tests PRIVATE opkiln GTest::gtest_main)
  set_target_properties(opkiln_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # The tests build this themselves. It is here for the linter.
  add_library(cuda_stand_in MODULE EXCLUDE_FROM_ALL tests/cuda/stand_in.cc)
  target_compile_definitions(cuda_stand_in PRIVATE ON_HOST_HEADER="on_host.h")
endif()
