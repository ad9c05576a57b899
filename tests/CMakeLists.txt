# Each tests/FOLDER/NAME_test.c is one cmocka program. A line "// ranks: 2 3" runs it under mpirun
# at each of those rank counts. A line "// gpu: stand-in" gives it the stand-in's GPU; the others see none.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(stand_in_folder ${PROJECT_BINARY_DIR}/stand_in)
include(stand_in/ptx.cmake)
add_subdirectory(stand_in)
add_subdirectory(fuzz)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/solver solver)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC swingle_core ptx_emulator PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC SW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# GCC 12's sanitizers can misread the bounds of a loaded library's thread-local block, and then crash in
# the leak check (google/sanitizers#1322).
set(leak_options intercept_tls_get_addr=0:print_suppressions=0)
set(test_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 HWLOC_COMPONENTS=-gl
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
    XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache OMP_WAIT_POLICY=passive
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.supp:${leak_options})

function(add_unit_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 900 ENVIRONMENT
                       "${test_environment};${gpu_environment}")
endfunction()

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.c)
foreach(source ${unit_sources})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  file(STRINGS ${source} gpu_line REGEX "^// gpu: stand-in")
  set(gpu_environment CUDA_VISIBLE_DEVICES=)
  if(gpu_line)
    set(gpu_environment CUDA_VISIBLE_DEVICES=0 LD_LIBRARY_PATH=${stand_in_folder})
    add_dependencies(${name} stand_in)
  endif()
  file(STRINGS ${source} ranks_line REGEX "^// ranks:")
  string(REGEX MATCHALL "[0-9]+" rank_counts "${ranks_line}")
  if(NOT rank_counts)
    add_unit_test(${name} ${name})
  endif()
  foreach(ranks ${rank_counts})
    add_unit_test(${name}_on_${ranks} ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe --bind-to none
                  $<TARGET_FILE:${name}>)
    # Open MPI's plugins have no frame pointers and are unloaded by the time that their leaks are named.
    set_property(TEST ${name}_on_${ranks} APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=fast_unwind_on_malloc=0)
  endforeach()
endforeach()

# It starts MPI too, for the CUDA-aware shim.
set_property(TEST stand_in_rules_test APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=fast_unwind_on_malloc=0)

# Each tests/e2e/NAME_test.py drives the program through pytest.
set(SWINGLE_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with pytest, numpy, onnx and yaml")
file(GLOB e2e_sources CONFIGURE_DEPENDS e2e/*_test.py)
foreach(source ${e2e_sources})
  cmake_path(GET source STEM name)
  add_test(NAME e2e_${name} COMMAND ${SWINGLE_PYTHON} -B -m pytest -q -p no:cacheprovider
           --basetemp=${CMAKE_CURRENT_BINARY_DIR}/e2e_${name} ${source})
  set_tests_properties(e2e_${name} PROPERTIES LABELS e2e TIMEOUT 3600 ENVIRONMENT
      "${test_environment};ASAN_OPTIONS=fast_unwind_on_malloc=0;SWINGLE=$<TARGET_FILE:swingle>;MPIEXEC=${MPIEXEC_EXECUTABLE}")
  set_property(TEST e2e_${name} APPEND PROPERTY ENVIRONMENT CUDA_VISIBLE_DEVICES= STAND_IN=${stand_in_folder}
               PTXAS=$<$<BOOL:${PTXAS}>:${PTXAS}>)
endforeach()
