# Each subfolder is one GoogleTest executable, test_<subfolder>.
file(GLOB all_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cc)
if(NOT TULLE_USE_LLVM)
  list(FILTER all_sources EXCLUDE REGEX
    "^(codegen/|driver/(build|cache|target)_test|lower/(formats|vector_code)_test|topi/(contraction|einsum|fold|graph|softmax)_test)")
endif()
if(TULLE_RUNTIME_ONLY)
  list(FILTER all_sources INCLUDE REGEX "^runtime/")
endif()
if(NOT TULLE_USE_CUDA)
  list(FILTER all_sources EXCLUDE REGEX "^codegen_cuda/")
endif()
list(TRANSFORM all_sources REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)

foreach(suite IN LISTS suites)
  set(sources ${all_sources})
  list(FILTER sources INCLUDE REGEX "^${suite}/")
  # The layers that run without the compiler are linked without it, which proves that they can.
  if(suite MATCHES "^(runtime|sparse|ir)$")
    set(layers ${suite})
  else()
    set(layers topi driver codegen_llvm codegen_cuda lower te ir sparse runtime)
    list(APPEND sources own_cache.cc)
  endif()
  list(TRANSFORM layers PREPEND tulle_)

  add_executable(test_${suite} ${sources})
  target_include_directories(test_${suite} PRIVATE
    ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/topi)
  target_link_libraries(test_${suite} PRIVATE ${layers} tulle_dlpack tulle_dmlc
    $<IF:$<STREQUAL:${suite},linalg>,GTest::gtest,GTest::gtest_main>)
  if(suite MATCHES "^(runtime|codegen_cuda|driver|lower)$")
    target_link_libraries(test_${suite} PRIVATE tulle_cuda_headers)
    target_compile_definitions(test_${suite} PRIVATE TULLE_USE_LLVM=$<BOOL:${TULLE_USE_LLVM}>)
  endif()
  target_link_options(test_${suite} PRIVATE LINKER:--gc-sections)
  add_test(NAME ${suite} COMMAND test_${suite} --gtest_brief=1)
endforeach()

# These take their target on the command line, and end with status 77 where it cannot run. A kernel
# is slow to compile for the emulator, so there each suite runs in part, and in one type.
if(TARGET test_linalg)
  set(run test_linalg --gtest_brief=1)
  add_test(NAME linalg_extended COMMAND ${run} --extended --gtest_filter=Blas2/*:*.Spmm*:Solvers/*)
  string(JOIN : on_gpu Blas1/float.Axpby* Blas1/float.Divide Blas1/float.Dot Blas1/float.Nrm*
    Blas2/double.Spmv* Blas3/float.Spmm Blas3/float.Spgemm* Conversion/float.*
    Solvers/double.*Jacobi Utils/*)
  add_test(NAME linalg_cuda COMMAND ${run} --target cuda --gtest_filter=${on_gpu})
  add_test(NAME linalg_cusparse COMMAND ${run} --target "cuda -libs=cusparse"
    --gtest_filter=Blas2/float.Spmv:Blas2/float.SpmvTransposed:Blas3/double.*)
  set_tests_properties(linalg linalg_extended linalg_cuda linalg_cusparse PROPERTIES
    SKIP_RETURN_CODE 77)
endif()
