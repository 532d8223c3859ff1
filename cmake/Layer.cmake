# The libraries export what include/tulle declares, and nothing else. Their sources are compiled with
# hidden visibility, and reach each public header through a generated one that makes it visible.
set(exporting_headers ${PROJECT_BINARY_DIR}/exporting)
file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/include/*.h)
foreach(header IN LISTS public_headers)
  file(CONFIGURE OUTPUT ${exporting_headers}/${header} CONTENT [[
#pragma GCC visibility push(default)
#include_next <@header@>
#pragma GCC visibility pop
]] @ONLY)
endforeach()

# tulle_layer(<name> <folder> [PUBLIC_HEADERS_ONLY] [IF <option>]
#             [USES <layers>...] [LINKS <libraries>...])
#
# Makes the static library tulle_<name> from the sources under <folder>. With <option> off, the
# library is empty.
function(tulle_layer name folder)
  cmake_parse_arguments(layer "PUBLIC_HEADERS_ONLY" "IF" "USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  if(NOT sources OR (layer_IF AND NOT ${layer_IF}))
    add_library(tulle_${name} INTERFACE)
    return()
  endif()
  add_library(tulle_${name} STATIC ${sources})
  target_include_directories(tulle_${name}
    PRIVATE ${exporting_headers} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  if(layer_PUBLIC_HEADERS_ONLY)
    target_include_directories(tulle_${name} PRIVATE ${PROJECT_SOURCE_DIR}/${folder})
  else()
    target_include_directories(tulle_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  endif()
  list(TRANSFORM layer_USES PREPEND tulle_)
  target_link_libraries(tulle_${name}
    PUBLIC ${layer_USES} PRIVATE tulle_dmlc tulle_xxhash ${layer_LINKS})
endfunction()
