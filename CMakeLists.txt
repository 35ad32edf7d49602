cmake_minimum_required(VERSION 3.25)
project(einforge VERSION 0.1.0 LANGUAGES C CXX)

option(EINFORGE_BUILD_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/Components.cmake)
if(EINFORGE_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

# A component may use only those before it.
einforge_component(support)
einforge_component(ir support)
einforge_component(arith ir)
einforge_component(graph arith)
einforge_component(plan graph)
