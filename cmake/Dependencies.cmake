# These are used header-only, so the library needs none of them at run time.
foreach(header IN ITEMS boost/beast/version.hpp CLI/CLI.hpp nlohmann/json.hpp spdlog/logger.h xxhash.h)
  string(MAKE_C_IDENTIFIER "EINFORGE_${header}" folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    message(FATAL_ERROR "${header} was not found. On Debian, `make system` installs it.")
  endif()
  include_directories(SYSTEM "${${folder}}")
endforeach()

# Linked statically, which hides it from the libffi that Python's ctypes loads.
find_library(EINFORGE_LIBFFI NAMES libffi_pic.a ffi REQUIRED DOC "On Debian, install libffi-dev")
add_library(libffi INTERFACE IMPORTED GLOBAL)
target_link_libraries(libffi INTERFACE "${EINFORGE_LIBFFI}")

if(EINFORGE_BUILD_PYTHON)
  if(NOT Python_EXECUTABLE AND EXISTS "${PROJECT_SOURCE_DIR}/.venv/bin/python")
    set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  endif()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m tvm_ffi.config --cmakedir
                  OUTPUT_VARIABLE tvm_ffi_DIR OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  find_package(tvm_ffi CONFIG REQUIRED)
  set(dlpack_folder "${tvm_ffi_DLPACK_INCLUDE_DIR}")
else()
  find_path(EINFORGE_DLPACK dlpack/dlpack.h REQUIRED DOC "On Debian, install libdlpack-dev")
  set(dlpack_folder "${EINFORGE_DLPACK}")
endif()
add_library(dlpack_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(dlpack_headers INTERFACE "${dlpack_folder}")

if(EINFORGE_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()
