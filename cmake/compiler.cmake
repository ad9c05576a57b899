# Adds devices/codegen/ to swingle_core, with or without LLVM, and the compiler's version.

set(codegen ${PROJECT_SOURCE_DIR}/devices/codegen)
file(GLOB codegen_sources CONFIGURE_DEPENDS ${codegen}/*.c)
list(REMOVE_ITEM codegen_sources ${codegen}/llvm_loader.c ${codegen}/no_llvm.c)

# A source needs LLVM if it includes LLVM's headers or an emitter's.
foreach(source ${codegen_sources})
  file(STRINGS ${source} llvm_includes REGEX "^#include .*(llvm-c/|emitter\\.h|gpu_fragments\\.h)")
  if(llvm_includes)
    list(APPEND emitter_sources ${source})
  else()
    target_sources(swingle_core PRIVATE ${source})
  endif()
endforeach()

# All that decides what a key in the kernel repository stands for.
file(GLOB versioned_sources CONFIGURE_DEPENDS devices/codegen/*.[ch] devices/cpu/generated.h
     base/numbers.h base/random.h graph/kernel.h graph/nest.[ch] graph/ops.[ch] graph/target.h graph/type.[ch])
add_custom_command(
  OUTPUT ${generated_folder}/compiler_version.c
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${versioned_sources}" -DOUTPUT=${generated_folder}/compiler_version.c
          -P ${CMAKE_CURRENT_LIST_DIR}/write_compiler_version.cmake
  DEPENDS ${versioned_sources} ${CMAKE_CURRENT_LIST_DIR}/write_compiler_version.cmake
  COMMENT "Digesting the compiler's sources"
  VERBATIM)
target_sources(swingle_core PRIVATE ${generated_folder}/compiler_version.c)

if(NOT SWINGLE_LLVM)
  target_sources(swingle_core PRIVATE ${codegen}/no_llvm.c)
  return()
endif()

# LLVM's CMake package needs a C++ compiler; the C API does not.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)
foreach(query version includedir libfiles)
  execute_process(COMMAND ${LLVM_CONFIG} --link-shared --${query} OUTPUT_VARIABLE llvm_${query}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "${LLVM_CONFIG} is LLVM ${llvm_version}, and Swingle needs 19 or newer. "
                      "Install llvm-19-dev and configure again with -DLLVM_CONFIG=/usr/bin/llvm-config-19.")
endif()
file(REAL_PATH ${llvm_libfiles} llvm_library) # the link to it may belong to the package with the headers
cmake_path(GET llvm_library FILENAME llvm_name)

add_library(swingle_emitter OBJECT ${emitter_sources})
target_include_directories(swingle_emitter PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(swingle_emitter SYSTEM PRIVATE ${llvm_includedir})
target_compile_definitions(swingle_emitter PRIVATE _GNU_SOURCE)
set_target_properties(swingle_emitter PROPERTIES ${library_properties})

add_custom_command(
  OUTPUT ${generated_folder}/llvm_functions.inc
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:swingle_emitter>"
          -DOUTPUT=${generated_folder}/llvm_functions.inc -P ${CMAKE_CURRENT_LIST_DIR}/write_llvm_functions.cmake
  DEPENDS swingle_emitter $<TARGET_OBJECTS:swingle_emitter> ${CMAKE_CURRENT_LIST_DIR}/write_llvm_functions.cmake
  COMMENT "Listing the LLVM functions in use"
  VERBATIM)
target_sources(swingle_core PRIVATE $<TARGET_OBJECTS:swingle_emitter> ${codegen}/llvm_loader.c
                                    ${generated_folder}/llvm_functions.inc)
# Link-time optimisation does not see the names in the loader's assembly.
set_source_files_properties(${codegen}/llvm_loader.c PROPERTIES
                            COMPILE_DEFINITIONS "SW_LLVM_NAME=\"${llvm_name}\";SW_LLVM_PATH=\"${llvm_library}\""
                            COMPILE_OPTIONS -fno-lto)

if(is_top_level)
  include(${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)
endif()
