# What users build against. The build folder, an installation and the Python package all have the
# same layout: include/, lib/ and lib/cmake/tulle/.
include(CMakePackageConfigHelpers)

set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/tulle)
configure_file(cmake/tulle-config.cmake.in ${package_folder}/tulle-config.cmake @ONLY)
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(compatibility SameMinorVersion)
else()
  set(compatibility SameMajorVersion)
endif()
write_basic_package_version_file(${package_folder}/tulle-config-version.cmake
  COMPATIBILITY ${compatibility})

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/tulle ${PROJECT_BINARY_DIR}/include/tulle SYMBOLIC)
configure_file(${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h include/dlpack/dlpack.h COPYONLY)

# tulle_install(<folder> [<option of install()>...])
function(tulle_install folder)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/dlpack DESTINATION ${folder}/include ${ARGN})
  if(TULLE_RUNTIME_ONLY)
    set(headers ${PROJECT_SOURCE_DIR}/include/tulle)
    install(DIRECTORY ${headers}/base ${headers}/runtime DESTINATION ${folder}/include/tulle ${ARGN})
    install(FILES ${headers}/c_api.h DESTINATION ${folder}/include/tulle ${ARGN})
  else()
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tulle DESTINATION ${folder}/include ${ARGN})
  endif()
  foreach(name IN LISTS libraries)
    install(TARGETS tulle_${name}_shared LIBRARY DESTINATION ${folder}/lib ${ARGN})
    install(FILES ${PROJECT_BINARY_DIR}/lib/libtulle_${name}.so DESTINATION ${folder}/lib ${ARGN})
  endforeach()
  install(DIRECTORY ${package_folder} DESTINATION ${folder}/lib/cmake ${ARGN})
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE
    DESTINATION ${folder}/share/doc/tulle ${ARGN})
endfunction()

tulle_install(.)
