cmake_minimum_required(VERSION 3.20)

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/include/swingle.h version_lines REGEX "^#define SW_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . version)
project(swingle VERSION ${version} LANGUAGES C
        DESCRIPTION "Trains ONNX models on the CPUs and GPUs of an MPI cluster")
string(COMPARE EQUAL ${CMAKE_SOURCE_DIR} ${PROJECT_SOURCE_DIR} is_top_level)

option(SWINGLE_LLVM "Compile kernels; without it they must be in the kernel repository" ON)
option(SWINGLE_WERROR "Treat compiler warnings as errors" OFF)
option(SWINGLE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SWINGLE_INSTALL "Add Swingle's files to the install step" ${is_top_level})

if(is_top_level)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
else()
  # Swingle is optimised in a parent with no build type, and finds NaNs in one with -ffast-math.
  add_compile_options($<$<CONFIG:>:-O2> -fno-fast-math)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions guard internal invariants and stay on

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes $<$<BOOL:${SWINGLE_WERROR}>:-Werror>)
if(SWINGLE_SANITIZE)
  add_compile_options(-g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)

set(folders base graph comm formats fusion models devices recompute scheduler train)
list(TRANSFORM folders APPEND "/*.c" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER library_sources EXCLUDE REGEX "/devices/codegen/[^/]*$") # see compiler.cmake
list(FILTER library_sources EXCLUDE REGEX "/devices/cuda/check/[^/]*$") # see cuda.cmake
add_library(swingle_core STATIC ${library_sources})
# The program and the shared library have the same objects. Hidden symbols cost no indirection in either.
set(library_properties POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
set_target_properties(swingle_core PROPERTIES ${library_properties})
target_include_directories(swingle_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(swingle_core PUBLIC _GNU_SOURCE SW_VERSION="${PROJECT_VERSION}")
target_link_libraries(swingle_core PUBLIC swingle_dependencies)

include(cmake/onnx_schema.cmake)
include(cmake/compiler.cmake)

add_library(swingle_library SHARED train/session/api.c)
add_library(swingle::swingle ALIAS swingle_library)
set_target_properties(swingle_library PROPERTIES ${library_properties} OUTPUT_NAME swingle EXPORT_NAME swingle
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(swingle_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(swingle_library PUBLIC MPI::MPI_C PRIVATE swingle_core)
target_link_options(swingle_library PRIVATE LINKER:--exclude-libs,ALL)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
list(REMOVE_ITEM command_sources ${PROJECT_SOURCE_DIR}/cli/main.c)
add_library(swingle_commands OBJECT ${command_sources})
target_link_libraries(swingle_commands PUBLIC swingle_core)
add_executable(swingle cli/main.c)
add_executable(swingle::program ALIAS swingle)
set_target_properties(swingle PROPERTIES EXPORT_NAME program)
target_link_libraries(swingle PRIVATE swingle_commands)

if(SWINGLE_INSTALL)
  include(cmake/install.cmake)
endif()

# The rest is for work on Swingle itself.
if(NOT is_top_level)
  return()
endif()

include(cmake/cuda.cmake)

foreach(bench packing products)
  add_executable(${bench} EXCLUDE_FROM_ALL bench/${bench}.c)
  target_link_libraries(${bench} PRIVATE swingle_core)
endforeach()

option(SWINGLE_TESTS "Build the tests" OFF)
if(SWINGLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
