# einforge_component(NAME [LIBRARY...]) builds src/NAME as the static library einforge_NAME, and
# tests/cpp/NAME as test_NAME. A LIBRARY is another component or any CMake target.
function(einforge_component name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${name}/*.cpp")
  add_library(einforge_${name} STATIC ${sources})
  target_include_directories(einforge_${name} PUBLIC "${PROJECT_SOURCE_DIR}/src"
                                                     "${PROJECT_SOURCE_DIR}/include")
  target_compile_definitions(einforge_${name} PUBLIC FMT_HEADER_ONLY)
  target_compile_options(einforge_${name} PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
  foreach(library IN LISTS ARGN)
    if(TARGET einforge_${library})
      set(library einforge_${library})
    endif()
    target_link_libraries(einforge_${name} PUBLIC ${library})
  endforeach()

  file(GLOB tests CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/cpp/${name}/*.cpp")
  if(EINFORGE_BUILD_TESTS AND tests)
    add_executable(test_${name} ${tests})
    target_link_libraries(test_${name} PRIVATE einforge_${name} GTest::gmock_main)
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()
