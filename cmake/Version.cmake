# Writes the definitions for src/driver/version.h. Cached code must not outlive a change to the code
# generator, even within one release, so its version is a hash of its sources.
#
# This file is included once to set up the rule, and the rule then runs it as a script.
if(CMAKE_SCRIPT_MODE_FILE)
  set(hashes "")
  foreach(source IN LISTS SOURCES)
    file(SHA256 "${source}" hash)
    string(APPEND hashes "${hash}")
  endforeach()
  string(SHA256 hash "${hashes}")
  file(WRITE "${OUTPUT}" "#include \"driver/version.h\"
std::string_view einforge::driver::version() { return \"${VERSION}\"; }
std::string_view einforge::driver::code_generator_version() {
  return \"${VERSION} LLVM ${LLVM_VERSION} ${hash}\";
}
")
  return()
endif()

file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/codegen/*"
     "${PROJECT_SOURCE_DIR}/src/ir/*")
set(version_source "${PROJECT_BINARY_DIR}/version.cpp")
add_custom_command(
  OUTPUT "${version_source}"
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${version_source}" "-DSOURCES=${generator_sources}"
          "-DVERSION=${PROJECT_VERSION}" "-DLLVM_VERSION=${llvm_version}" -P
          "${CMAKE_CURRENT_LIST_FILE}"
  DEPENDS ${generator_sources} "${CMAKE_CURRENT_LIST_FILE}"
  VERBATIM)
# A target of its own, or the driver's objects would wait for the rule and for all that it links.
add_library(einforge_version STATIC "${version_source}")
target_link_libraries(einforge_version PRIVATE project_settings)
list(APPEND einforge_objects "$<TARGET_OBJECTS:einforge_version>")
