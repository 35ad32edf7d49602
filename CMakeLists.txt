cmake_minimum_required(VERSION 3.25)
project(einforge VERSION 0.1.0 LANGUAGES C CXX)

option(EINFORGE_BUILD_PYTHON "Build the library that the Python package loads" ON)
option(EINFORGE_BUILD_TESTS "Build the C++ tests" OFF)
set(EINFORGE_TSAN_COMPONENTS "" CACHE STRING "The components that ThreadSanitizer watches")

# The time that matters is spent in generated code and in LLVM, so -O3 would only slow the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

include(cmake/Dependencies.cmake)
include(cmake/Bundled.cmake)
include(cmake/LLVM.cmake)
include(cmake/Components.cmake)
include(cmake/Version.cmake)

# A component may use only those before it.
einforge_component(support)
einforge_component(net support)
einforge_component(ir support)
einforge_component(arith ir)
einforge_component(externs ir dlpack_headers libffi)
einforge_component(analysis arith)
einforge_component(transform analysis)
einforge_component(graph arith)
einforge_component(plan graph)
einforge_component(frontend graph analysis externs)
einforge_component(lift graph transform)
einforge_component(schedule frontend transform)
einforge_component(lower transform)
einforge_component(codegen lower externs llvm_static)
einforge_component(interpreter graph transform externs)
einforge_component(runtime arith externs gomp)
einforge_component(devices externs)
einforge_component(driver plan lift schedule codegen interpreter runtime devices version)
einforge_component(tune driver net sqlite)
einforge_component(ops tune)
einforge_component(aot tune)
einforge_component(bench tune yaml_cpp)
einforge_component(comm ops)
einforge_component(api aot comm)
einforge_component(server tune)
einforge_component(cli aot bench ops server)
include(cmake/Assets.cmake)

# The one library that is shipped. It takes the components' objects and not their archives, because
# everything that comes from an archive is hidden.
add_library(einforge SHARED ${einforge_objects})
add_library(einforge::einforge ALIAS einforge)
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
target_link_options(einforge PRIVATE "LINKER:--version-script=${exports}")
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # Their runtimes come with the program.
  target_link_options(einforge PRIVATE "LINKER:--no-undefined")
endif()
set_target_properties(einforge PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS "${exports}")
target_link_libraries(einforge PRIVATE llvm_static libffi gomp fmt sqlite yaml_cpp)
target_link_libraries(einforge INTERFACE "$<BUILD_INTERFACE:dlpack_headers>")
target_include_directories(einforge INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(einforge INTERFACE cxx_std_20)

add_executable(einforge_command src/cli/main.cpp)
set_target_properties(einforge_command PROPERTIES OUTPUT_NAME einforge)
target_link_libraries(einforge_command PRIVATE einforge project_settings)

if(EINFORGE_BUILD_PYTHON)
  file(GLOB ffi_sources CONFIGURE_DEPENDS src/ffi/*.cpp)
  add_library(einforge_ffi MODULE ${ffi_sources})
  target_link_libraries(einforge_ffi PRIVATE einforge project_settings tvm_ffi::shared)
endif()

include(cmake/Install.cmake)

if(EINFORGE_BUILD_TESTS)
  set_tests_properties(cli PROPERTIES WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}") # For its seeds.
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzz tests/fuzz/fuzz.cpp tests/cpp/cli/parsers.cpp)
    target_link_libraries(fuzz PRIVATE einforge_cli -fsanitize=fuzzer)
  endif()
  add_test(NAME consumer
           COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DBUILD=${PROJECT_BINARY_DIR}"
                   "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS=${CMAKE_CXX_FLAGS}"
                   -P "${PROJECT_SOURCE_DIR}/tests/consumer/check.cmake")
endif()
