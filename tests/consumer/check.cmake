# Installs BUILD, moves the installation, and then builds and runs examples/cpp against it.
function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} gave ${status}:\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(work "${BUILD}/consumer")
file(REMOVE_RECURSE "${work}")
run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${work}/installed")
file(RENAME "${work}/installed" "${work}/moved")
run("${CMAKE_COMMAND}" -S "${SOURCE}/examples/cpp" -B "${work}/build" -G Ninja
    "-DCMAKE_PREFIX_PATH=${work}/moved" "-DCMAKE_CXX_COMPILER=${COMPILER}"
    "-DCMAKE_CXX_FLAGS=${FLAGS} -Wall -Wextra -Werror")
run("${CMAKE_COMMAND}" --build "${work}/build")

# With an empty environment it can find neither Python nor a compiler.
run(env -i "${work}/build/example")
if(NOT output STREQUAL "y: 22 28 49 64\ntrace: 86\nrefused at column 8\n")
  message(FATAL_ERROR "The example printed:\n${output}")
endif()
run(env -i "${work}/moved/bin/einforge" --version)

run(ldd "${work}/build/example")
if(output MATCHES "libpython|libtvm_ffi|libLLVM")
  message(FATAL_ERROR "The example needs ${CMAKE_MATCH_0}:\n${output}")
endif()
file(REMOVE_RECURSE "${work}")
