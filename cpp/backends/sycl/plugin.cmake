# Builds the SYCL driver with DPC++, whatever compiler builds the rest.

set(sycl_flags -fsycl -fsycl-device-code-split=per_kernel -O2 -fPIC -fvisibility=hidden
    -foffload-fp32-prec-div -foffload-fp32-prec-sqrt)
# icpx defaults to fast maths, and to indices that fit 32 bits.
set(sycl_compile_flags -std=c++20 -fp-model=precise -ffp-contract=off -fno-strict-aliasing
    -Wall -Wno-psabi -Wno-overriding-option -fno-sycl-id-queries-fit-in-int -I${PROJECT_SOURCE_DIR}/cpp -I${generated})

# A functor for each row of bodies.def. A macro could not make these, as it cannot include a file.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../gpu/bodies.def bodies REGEX "^BODY\\(")
set(functors "")
foreach(body ${bodies})
  string(REGEX MATCH "^BODY\\(([A-Za-z0-9]+), *([a-z0-9_]+)," matched ${body})
  string(APPEND functors "FUNCTOR(${CMAKE_MATCH_1}) {\n#include \"backends/sycl/prelude.inc\"\n"
         "#include \"backends/gpu/kernels/${CMAKE_MATCH_2}.inc\"\n};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/sycl_functors.inc @ONLY CONTENT "@functors@")

set(sycl_objects)
function(opkiln_sycl_object name source)
  set(object ${CMAKE_BINARY_DIR}/sycl_${name}.o)
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  file(GLOB headers ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.h ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.inc)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${OPKILN_ICPX} ${sycl_flags} ${sycl_compile_flags} ${ARGN} -c ${source} -o ${object}
    DEPENDS ${source} ${headers} ${generated}/kernel_fingerprint.h
    VERBATIM)
  set(sycl_objects ${sycl_objects} ${object} PARENT_SCOPE)
endfunction()
opkiln_sycl_object(launchers0 launchers.cc -DOPKILN_PART=0)
opkiln_sycl_object(launchers1 launchers.cc -DOPKILN_PART=1)
opkiln_sycl_object(plugin plugin.cc)

# The run path is the environment's lib folder, where Intel's wheels put the runtime.
# The suffix keeps Python from taking it for a module.
set(sycl_plugin ${CMAKE_BINARY_DIR}/libopkiln_sycl.so.1)
add_custom_command(
  OUTPUT ${sycl_plugin}
  COMMAND ${OPKILN_ICPX} ${sycl_flags} -fsycl-max-parallel-link-jobs=2 -shared ${sycl_objects}
          -o ${sycl_plugin} -Wl,-rpath,$ORIGIN/../../..
  DEPENDS ${sycl_objects}
  VERBATIM)
add_custom_target(sycl_plugin ALL DEPENDS ${sycl_plugin})

install(PROGRAMS ${sycl_plugin} DESTINATION opkiln)
