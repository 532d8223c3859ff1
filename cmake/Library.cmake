# Before 1.0, each minor version may change the binary interface.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
else()
  set(abi_version ${PROJECT_VERSION_MAJOR})
endif()

set(libraries)

add_library(tulle_older_systems OBJECT ${PROJECT_SOURCE_DIR}/cmake/older_systems.cc)
target_link_options(tulle_older_systems INTERFACE
  LINKER:--wrap=arc4random LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)

# tulle_library(<name> LAYERS <layers>... LINKS <libraries>...)
#
# Makes the target tulle_<name>_shared, which is lib/libtulle_<name>.so.<abi_version> in the build
# folder, from the objects of static layers. Adds <name> to `libraries`.
function(tulle_library name)
  cmake_parse_arguments(library "" "" "LAYERS;LINKS" ${ARGN})
  set(target tulle_${name}_shared)
  add_library(${target} SHARED)
  foreach(layer IN LISTS library_LAYERS)
    get_target_property(type tulle_${layer} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:tulle_${layer}>)
      add_dependencies(${target} tulle_${layer})
    endif()
  endforeach()
  target_link_libraries(${target} PRIVATE tulle_older_systems ${library_LINKS})

  # A visible LLVM aborts beside another one in the process, such as Numba's or Triton's. Unloading
  # would pull the code from under the pool's threads and the destructors of thread-local data.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE
    LINKER:--exclude-libs,ALL LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions
    LINKER:--gc-sections LINKER:--as-needed LINKER:-z,nodelete
    LINKER:--build-id)  # The kernel cache tells builds apart by it.
  if(NOT TULLE_SANITIZE AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME tulle_${name} SUFFIX .so.${abi_version} LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/linked EXCLUDE_FROM_ALL ${TULLE_SANITIZE}
    INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

  # It is renamed into place, so that a process that starts meanwhile never loads half a library.
  set(file ${PROJECT_BINARY_DIR}/lib/libtulle_${name}.so.${abi_version})
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:${target}> ${file}.new
    COMMAND ${CMAKE_COMMAND} -E rename ${file}.new ${file}
    VERBATIM)
  # A linker script serves -ltulle_<name>, because a wheel would turn a link into a second copy.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lib/libtulle_${name}.so
    CONTENT "/* GNU ld script */\nINPUT(libtulle_@name@.so.@abi_version@)\n" @ONLY)
  set(libraries ${libraries} ${name} PARENT_SCOPE)
endfunction()
