# Libraries that Debian ships only in shared form, or in archives that a shared library cannot use.
# The wheel has to stand alone, so a copy is installed beside libeinforge. It gets a name of its own:
# under the usual one, Python's sqlite3 module could be handed our copy in place of its own.
find_program(EINFORGE_PATCHELF patchelf REQUIRED)

function(einforge_bundle target library header)
  find_library(EINFORGE_${target} ${library} REQUIRED)
  find_path(EINFORGE_${target}_HEADERS ${header} REQUIRED)
  file(REAL_PATH "${EINFORGE_${target}}" original)
  set(name "libeinforge_${target}.so")
  set(copy "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name}")
  if("${original}" IS_NEWER_THAN "${copy}")
    file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
    execute_process(COMMAND "${EINFORGE_PATCHELF}" --set-soname "${name}" --output "${copy}"
                            "${original}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
  add_library(${target} SHARED IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${copy}" IMPORTED_SONAME "${name}")
  target_include_directories(${target} INTERFACE "${EINFORGE_${target}_HEADERS}")
  set(einforge_bundled ${einforge_bundled} "${copy}" PARENT_SCOPE)
endfunction()

# As headers alone, fmt would double the time that each file takes to compile.
einforge_bundle(fmt fmt fmt/format.h)
einforge_bundle(sqlite sqlite3 sqlite3.h)
einforge_bundle(yaml_cpp yaml-cpp yaml-cpp/yaml.h)
