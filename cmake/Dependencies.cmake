# Third-party code, each as one interface target.
find_package(Threads REQUIRED)

# Without zlib, only plain matrix files can be read.
if(NOT TULLE_RUNTIME_ONLY)
  find_package(ZLIB QUIET)
endif()
add_library(tulle_zlib INTERFACE)
target_compile_definitions(tulle_zlib INTERFACE TULLE_USE_ZLIB=$<BOOL:${ZLIB_FOUND}>)
if(ZLIB_FOUND)
  target_link_libraries(tulle_zlib INTERFACE ZLIB::ZLIB)
endif()

# dmlc-core is used header-only: its library would pull in libgomp.
find_path(DMLC_INCLUDE_DIR dmlc/logging.h)
if(NOT EXISTS "${DMLC_INCLUDE_DIR}/dmlc/logging.h")
  tulle_missing("dmlc-core's headers (or set DMLC_INCLUDE_DIR)" APT libdmlc-dev)
endif()
add_library(tulle_dmlc INTERFACE)
target_include_directories(tulle_dmlc SYSTEM INTERFACE ${DMLC_INCLUDE_DIR})
target_compile_definitions(tulle_dmlc INTERFACE DMLC_LOG_STACK_TRACE=0 DMLC_USE_CXX11=1)

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT EXISTS "${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h")
  tulle_missing("DLPack's header (or set DLPACK_INCLUDE_DIR)" APT libdlpack-dev)
endif()
add_library(tulle_dlpack INTERFACE)
target_include_directories(tulle_dlpack SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT EXISTS "${XXHASH_INCLUDE_DIR}/xxhash.h")
  tulle_missing("xxHash's header (or set XXHASH_INCLUDE_DIR)" APT libxxhash-dev)
endif()
add_library(tulle_xxhash INTERFACE)
target_include_directories(tulle_xxhash SYSTEM INTERFACE ${XXHASH_INCLUDE_DIR})

if(TULLE_USE_LLVM)
  find_package(LLVM 19.1 CONFIG QUIET HINTS /usr/lib/llvm-19/lib/cmake/llvm)
  if(NOT LLVM_FOUND)
    tulle_missing("LLVM 19 (or set LLVM_DIR, or build for GPUs only with -DTULLE_USE_LLVM=OFF)"
      APT "llvm-19-dev libzstd-dev zlib1g-dev")
  endif()
  if(LLVM_ENABLE_ZSTD AND NOT TARGET zstd::libzstd_shared AND NOT TARGET zstd::libzstd_static)
    tulle_missing("zstd, which LLVM uses" APT libzstd-dev)
  endif()
  if(LLVM_ENABLE_ZLIB AND NOT ZLIB_FOUND)
    tulle_missing("zlib, which LLVM uses" APT zlib1g-dev)
  endif()
endif()

if(TULLE_BUILD_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(Python_FOUND)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
      OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_package(pybind11 3 CONFIG QUIET HINTS ${pybind11_hint})
    if(NOT pybind11_FOUND)
      tulle_missing("pybind11 3 or newer, for ${Python_EXECUTABLE}" PIP "'pybind11>=3'")
    endif()
  else()
    tulle_missing("Python 3.11 or newer, with its headers (or set -DTULLE_BUILD_PYTHON=OFF)"
      APT python3-dev)
  endif()
endif()

if(TULLE_BUILD_TESTS)
  find_package(GTest QUIET)
  if(NOT GTest_FOUND)
    tulle_missing("GoogleTest (or set -DTULLE_BUILD_TESTS=OFF)" APT libgtest-dev)
  endif()
endif()

tulle_stop_if_missing()

add_library(tulle_llvm INTERFACE)
if(TULLE_USE_LLVM)
  llvm_map_components_to_libnames(llvm_libraries orcjit passes x86codegen aarch64codegen)
  target_include_directories(tulle_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(tulle_llvm INTERFACE ${llvm_libraries})
endif()

# Only CUDA's headers are needed to build; its libraries are opened at run time. A toolkit keeps
# the headers in one folder, while NVIDIA's wheels may keep them in several.
set(cuda_folders)
set(cuda_missing)
foreach(header cuda nvrtc cusparse)
  string(TOUPPER ${header}_INCLUDE_DIR folder)
  find_path(${folder} ${header}.h
    HINTS ${cuda_folders} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
  if(${folder})
    list(APPEND cuda_folders ${${folder}})
  else()
    list(APPEND cuda_missing ${header}.h)
  endif()
endforeach()
string(COMPARE EQUAL "${cuda_missing}" "" cuda_found)
option(TULLE_USE_CUDA "Build the cuda target" ${cuda_found})

add_library(tulle_cuda_headers INTERFACE)
target_compile_definitions(tulle_cuda_headers INTERFACE TULLE_USE_CUDA=$<BOOL:${TULLE_USE_CUDA}>)
if(TULLE_USE_CUDA)
  if(cuda_missing)
    message(FATAL_ERROR
      "CUDA's ${cuda_missing} not found. Set CUDA_HOME, or build with -DTULLE_USE_CUDA=OFF.")
  endif()
  target_include_directories(tulle_cuda_headers SYSTEM INTERFACE ${cuda_folders})
  target_link_libraries(tulle_cuda_headers INTERFACE ${CMAKE_DL_LIBS})
endif()
message(STATUS "Tulle: TULLE_USE_LLVM=${TULLE_USE_LLVM} TULLE_USE_CUDA=${TULLE_USE_CUDA}")
