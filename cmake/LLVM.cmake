# Defines llvm_static: LLVM 19 for X86 and AArch64, as static archives.
#
# This asks llvm-config and not LLVMConfig.cmake, whose imported targets would add libz3, libxml2
# and libedit to the link although no code that we reach uses them.
find_program(EINFORGE_LLVM_CONFIG NAMES llvm-config-19 llvm-config HINTS /usr/lib/llvm-19/bin)
if(NOT EINFORGE_LLVM_CONFIG)
  message(FATAL_ERROR "llvm-config-19 was not found. On Debian, install llvm-19-dev.")
endif()

function(einforge_llvm_config result)
  execute_process(COMMAND "${EINFORGE_LLVM_CONFIG}" ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

einforge_llvm_config(llvm_version --version)
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "einforge needs LLVM 19, but ${EINFORGE_LLVM_CONFIG} is ${llvm_version}. "
                      "Set EINFORGE_LLVM_CONFIG to another llvm-config.")
endif()
einforge_llvm_config(llvm_includes --includedir)
einforge_llvm_config(llvm_archives --link-static --libfiles orcjit x86codegen aarch64codegen)

find_library(EINFORGE_ZLIB NAMES libz.a z REQUIRED)
find_library(EINFORGE_ZSTD NAMES libzstd.a zstd REQUIRED)
find_package(Threads REQUIRED)

add_library(llvm_static INTERFACE IMPORTED GLOBAL)
target_include_directories(llvm_static SYSTEM INTERFACE ${llvm_includes})
target_link_libraries(llvm_static INTERFACE ${llvm_archives} "${EINFORGE_ZLIB}" "${EINFORGE_ZSTD}"
                                            Threads::Threads ${CMAKE_DL_LIBS} m)
# Other libraries in the process (Triton, Mesa, PoCL) bring LLVMs of their own, so ours is hidden.
# A program must not hide its archives: a sanitizer's malloc is in one.
set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
target_link_options(llvm_static INTERFACE "LINKER:--gc-sections"
                                          "$<$<NOT:${is_program}>:LINKER:--exclude-libs,ALL>")
