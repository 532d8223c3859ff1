# The extension module tulle._core.
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
pybind11_add_module(_core MODULE NO_EXTRAS ${sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(_core PRIVATE
  tulle_topi_shared tulle_compiler_shared tulle_runtime_shared tulle_dlpack)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib BUILD_WITH_INSTALL_RPATH ON)
set_source_files_properties(bindings/module.cc PROPERTIES
  COMPILE_DEFINITIONS TULLE_VERSION="${PROJECT_VERSION}")

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(_core PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--version-script=${exports}
  LINKER:--gc-sections LINKER:--as-needed)
set_property(TARGET _core APPEND PROPERTY LINK_DEPENDS ${exports})

# The component `python` is the whole package, as the wheel has it.
set(component COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _core LIBRARY DESTINATION tulle ${component})
install(DIRECTORY tulle DESTINATION . ${component} FILES_MATCHING
  PATTERN *.py PATTERN *.pyi PATTERN py.typed PATTERN __pycache__ EXCLUDE PATTERN lib EXCLUDE)
tulle_install(tulle ${component})

# A copy in the source tree makes PYTHONPATH=python work. It is renamed into place, because
# writing over a library crashes the processes that have it loaded. It finds the libraries through
# a link to this build.
option(TULLE_COPY_EXTENSION "Copy the extension into python/tulle" ${TULLE_USE_LLVM})
if(TULLE_COPY_EXTENSION AND NOT SKBUILD AND NOT TULLE_SANITIZE)
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/tulle)
  string(MD5 build_id ${PROJECT_BINARY_DIR})
  add_custom_command(TARGET _core POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink ${PROJECT_BINARY_DIR}/lib ${package}/.${build_id}
    COMMAND ${CMAKE_COMMAND} -E rename ${package}/.${build_id} ${package}/lib
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:_core> ${package}/.${build_id}.so
    COMMAND ${CMAKE_COMMAND} -E rename ${package}/.${build_id}.so
            ${package}/$<TARGET_FILE_NAME:_core>
    VERBATIM)
endif()
