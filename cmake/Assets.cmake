# Writes the definition for src/server/assets.h.
file(GLOB web_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/server/web/*")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_files})
set(cases "")
foreach(path IN LISTS web_files)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" text)
  string(APPEND cases "  if (name == \"${name}\") return R\"asset(${text})asset\";\n")
endforeach()
file(CONFIGURE OUTPUT assets.cpp @ONLY CONTENT "#include \"server/assets.h\"
std::string_view einforge::server::asset(std::string_view name) {
@cases@  return {};
}
")
target_sources(einforge_server PRIVATE "${PROJECT_BINARY_DIR}/assets.cpp")
