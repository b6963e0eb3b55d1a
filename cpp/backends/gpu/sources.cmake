# Writes two headers into ${generated}: the text of the kernel bodies, which OpenCL and CUDA compile at
# run time, and a digest of all that the library and a plugin must agree on.

file(GLOB kernel_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*)
set(embedded ${kernel_files} ${PROJECT_SOURCE_DIR}/cpp/backends/opencl/prelude.inc
    ${PROJECT_SOURCE_DIR}/cpp/backends/cuda/prelude.inc)
set(agreed ${kernel_files} ${CMAKE_CURRENT_LIST_DIR}/driver.h ${CMAKE_CURRENT_LIST_DIR}/bodies.def
    ${PROJECT_SOURCE_DIR}/cpp/kernels/functions.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded} ${agreed})

set(entries "")
foreach(path ${embedded})
  file(READ ${path} text)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/cpp OUTPUT_VARIABLE name)
  string(APPEND entries "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/kernel_sources.h @ONLY CONTENT [[
#pragma once
inline constexpr struct { const char* name; const char* text; } kKernelSources[] = {
@entries@};
]])

set(digest "")
foreach(path ${agreed})
  file(SHA256 ${path} hash)
  string(SHA256 digest "${digest}${hash}")
endforeach()
string(SUBSTRING ${digest} 0 16 digest)
file(CONFIGURE OUTPUT ${generated}/kernel_fingerprint.h @ONLY CONTENT [[
#pragma once
inline constexpr const char* kKernelFingerprint = "@SKBUILD_PROJECT_VERSION@+@digest@";
]])
