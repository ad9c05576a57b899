# A program fuzz_NAME for each parser. Without SWINGLE_FUZZ the sources are only compiled, to stay in step.

file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
if(NOT SWINGLE_FUZZ)
  add_library(fuzz_targets OBJECT ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE swingle_core)
  return()
endif()

list(FILTER fuzz_sources EXCLUDE REGEX "/fuzz\\.c$")
foreach(source ${fuzz_sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source} fuzz.c)
  target_link_libraries(fuzz_${name} PRIVATE swingle_core)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer LINKER:--wrap=sw_map_file,--wrap=sw_map_descriptor)
endforeach()
