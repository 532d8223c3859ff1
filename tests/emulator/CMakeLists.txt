# Stand-ins for the CUDA driver, NVRTC, cuSPARSE and cuBLAS, in <build>/emulator.
# See docs/internals/emulator.md.
find_library(NVRTC_LIBRARY NAMES libnvrtc.so.13 libnvrtc.so.12
  HINTS ${NVRTC_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
find_library(CUSPARSE_LIBRARY libcusparse.so.12
  HINTS ${CUSPARSE_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
find_library(CUBLAS_LIBRARY NAMES libcublas.so.13 libcublas.so.12
  HINTS ${CUSPARSE_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
# AddressSanitizer's own functions would clash with those that check a kernel's accesses, and only
# GCC is known to instrument a kernel as those expect.
find_program(EMULATOR_COMPILER g++)
if(NOT NVRTC_LIBRARY OR NOT CUSPARSE_LIBRARY OR NOT EMULATOR_COMPILER OR TULLE_SANITIZE)
  return()
endif()

set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_custom_target(emulator)

# stand_in(<name> <version> <sources>...) makes lib<name>.so.<version>.
function(stand_in name version)
  add_library(emulator_${name} SHARED ${ARGN})
  set_target_properties(emulator_${name} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version})
  target_link_libraries(emulator_${name} PRIVATE tulle_cuda_headers Threads::Threads)
  target_link_options(emulator_${name} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
  add_dependencies(emulator emulator_${name})
endfunction()

# fall_back(<name> <path>) lets the real library supply what a stand-in does not define. The two
# share a soname, so the link goes against an empty library whose soname is the real one's path.
function(fall_back name path)
  set(alias ${CMAKE_CURRENT_BINARY_DIR}/real_${name}.so)
  add_custom_command(OUTPUT ${alias} VERBATIM
    COMMAND ${EMULATOR_COMPILER} -shared -nostdlib -Wl,-soname,${path} -x c++ /dev/null -o ${alias})
  target_sources(emulator_${name} PRIVATE ${alias})
  target_link_options(emulator_${name} PRIVATE
    LINKER:--push-state,--no-as-needed,${alias},--pop-state)
endfunction()

add_library(emulator_cache OBJECT cache.cc)

stand_in(cuda 1
  accesses.cc device.cc driver_context.cc driver_graph.cc driver_launch.cc driver_memory.cc
  driver_stream.cc fiber.cc grid.cc memory.cc module.cc order.cc races.cc stream.cc)
target_link_libraries(emulator_cuda PRIVATE emulator_cache)
target_compile_definitions(emulator_cuda PRIVATE HOST_COMPILER="${EMULATOR_COMPILER}")
# Kernels find the math library through this one.
target_link_options(emulator_cuda PRIVATE LINKER:--push-state,--no-as-needed,-lm,--pop-state)
set_source_files_properties(accesses.cc grid.cc races.cc PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-semantic-interposition")

file(READ device_prelude.h prelude)
file(CONFIGURE OUTPUT device_prelude.inc CONTENT "R\"prelude(@prelude@)prelude\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device_prelude.h)
set_source_files_properties(module.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# Under the newest name, which is tried first, whichever version is behind it.
stand_in(nvrtc 13 nvrtc.cc)
target_link_libraries(emulator_nvrtc PRIVATE emulator_cache)
target_compile_definitions(emulator_nvrtc PRIVATE REAL_LIBRARY="${NVRTC_LIBRARY}")
fall_back(nvrtc ${NVRTC_LIBRARY})

stand_in(cusparse 12 cusparse.cc product.cc sparse_product.cc)
target_link_libraries(emulator_cusparse PRIVATE emulator_cuda)
target_compile_definitions(emulator_cusparse PRIVATE REAL_LIBRARY="${CUSPARSE_LIBRARY}")
fall_back(cusparse ${CUSPARSE_LIBRARY})

stand_in(cublas 13 cublas.cc)
target_link_libraries(emulator_cublas PRIVATE emulator_cuda)
# PyTorch needs the rest of it to load.
if(CUBLAS_LIBRARY)
  fall_back(cublas ${CUBLAS_LIBRARY})
endif()
