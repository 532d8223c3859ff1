cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
project(tulle VERSION ${version} LANGUAGES NONE)

option(TULLE_RUNTIME_ONLY "Build libtulle_runtime alone, which needs no LLVM, Python or zlib" OFF)
option(TULLE_BUILD_PYTHON "Build the Python extension" ON)
option(TULLE_BUILD_TESTS "Build the GoogleTest suites" OFF)
option(TULLE_USE_LLVM "Build the llvm target" ON)
option(TULLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
# TULLE_USE_CUDA, which is on where CUDA's headers are found, is in cmake/Dependencies.cmake.
if(TULLE_RUNTIME_ONLY)
  set(TULLE_BUILD_PYTHON OFF)
  set(TULLE_USE_LLVM OFF)
endif()

include(cmake/Missing.cmake)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layer.cmake)
include(cmake/Library.cmake)

tulle_layer(base src/base LINKS Threads::Threads)
tulle_layer(runtime src/runtime USES base LINKS tulle_dlpack tulle_cuda_headers Threads::Threads)
if(NOT TULLE_SANITIZE)
  # Every call of a compiled function runs it.
  target_compile_options(tulle_runtime PRIVATE -O2 -fno-semantic-interposition)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Fingerprints choose among these by what the processor has.
  set_property(SOURCE src/runtime/reuse/digest_avx2.cc APPEND PROPERTY COMPILE_OPTIONS -mavx2)
  # GCC 12 warns about its own AVX-512 header.
  set_property(SOURCE src/runtime/reuse/digest_avx512.cc APPEND PROPERTY COMPILE_OPTIONS -mavx512f -w)
endif()
set_source_files_properties(src/runtime/c_api/c_api.cc PROPERTIES
  COMPILE_DEFINITIONS TULLE_VERSION="${PROJECT_VERSION}")
tulle_library(runtime LAYERS base runtime LINKS Threads::Threads ${CMAKE_DL_LIBS})

if(NOT TULLE_RUNTIME_ONLY)
  tulle_layer(sparse src/sparse USES runtime LINKS tulle_zlib)
  if(NOT TULLE_SANITIZE)
    # Its loops run once for each byte of a file, or entry of a matrix.
    target_compile_options(tulle_sparse PRIVATE -O2)
  endif()
  tulle_layer(ir src/ir USES base)
  tulle_layer(te src/te USES ir)
  tulle_layer(lower src/lower USES te runtime)
  tulle_layer(codegen_llvm src/codegen/llvm IF TULLE_USE_LLVM USES ir runtime LINKS tulle_llvm)
  tulle_layer(codegen_cuda src/codegen/cuda IF TULLE_USE_CUDA
    USES ir runtime LINKS tulle_cuda_headers)
  tulle_layer(driver src/driver USES lower codegen_llvm codegen_cuda LINKS tulle_cuda_headers)
  target_compile_definitions(tulle_driver PRIVATE TULLE_USE_LLVM=$<BOOL:${TULLE_USE_LLVM}>)
  tulle_layer(topi topi PUBLIC_HEADERS_ONLY USES driver sparse)

  if(NOT TULLE_SANITIZE)
    # These pass over every entry of a new matrix, or run in every call.
    set_property(SOURCE src/sparse/convert_compress.cc APPEND PROPERTY COMPILE_OPTIONS -O3)
    set_property(SOURCE topi/formats/panels/inspect.cc topi/formats/sliced/inspect.cc
      topi/formats/spans/inspect.cc topi/solvers/levels.cc topi/structure/algebra/selection.cc
      topi/matrix/matmul.cc topi/graph/builder.cc topi/graph/draft.cc topi/graph/run.cc
      topi/structure/spgemm/spgemm.cc topi/structure/spgemm/selecting.cc APPEND PROPERTY COMPILE_OPTIONS -O2)
  endif()

  tulle_library(compiler LAYERS ir te lower codegen_llvm codegen_cuda driver
    LINKS tulle_runtime_shared tulle_llvm)
  tulle_library(topi LAYERS sparse topi LINKS tulle_compiler_shared tulle_runtime_shared tulle_zlib)
endif()

include(cmake/Package.cmake)

if(TULLE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TULLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  if(TULLE_USE_CUDA AND NOT TULLE_RUNTIME_ONLY)
    add_subdirectory(tests/emulator)
  endif()
endif()
