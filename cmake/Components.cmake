add_library(project_settings INTERFACE)
target_include_directories(project_settings INTERFACE "${PROJECT_SOURCE_DIR}/src"
                                                      "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(project_settings INTERFACE fmt)
target_compile_options(project_settings INTERFACE -Wall -Wextra -Wno-missing-field-initializers)

if(EINFORGE_TSAN_COMPONENTS)
  add_link_options(-fsanitize=thread)
endif()

# einforge_component(NAME [LIBRARY...]) builds src/NAME as the static library einforge_NAME, and
# tests/cpp/NAME as test_NAME. A LIBRARY is another component or any CMake target. The objects are
# added to the list einforge_objects.
function(einforge_component name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(einforge_${name} STATIC ${sources})
  target_link_libraries(einforge_${name} PUBLIC project_settings)
  foreach(library IN LISTS ARGN)
    if(TARGET einforge_${library})
      set(library einforge_${library})
    endif()
    target_link_libraries(einforge_${name} PUBLIC ${library})
  endforeach()
  if(name IN_LIST EINFORGE_TSAN_COMPONENTS)
    target_compile_options(einforge_${name} PRIVATE -g1 -fsanitize=thread)
  endif()
  set(einforge_objects ${einforge_objects} "$<TARGET_OBJECTS:einforge_${name}>" PARENT_SCOPE)

  file(GLOB tests CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/cpp/${name}/*.cpp")
  if(EINFORGE_BUILD_TESTS AND tests)
    add_executable(test_${name} ${tests})
    target_link_libraries(test_${name} PRIVATE einforge_${name} GTest::gmock_main)
    # Optimising a test takes longer than running it.
    target_compile_options(test_${name} PRIVATE $<$<CONFIG:Release>:-O0>)
    if(name IN_LIST EINFORGE_TSAN_COMPONENTS)
      target_compile_options(test_${name} PRIVATE -g1 -fsanitize=thread)
    endif()
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT
                                            "EINFORGE_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache")
  endif()
endfunction()
