# Another project, in C++ alone, that links Swingle: fetched from SWINGLE_URL, or else installed.
# scripts/check-install builds it outside the checkout.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

if(SWINGLE_URL)
  include(FetchContent)
  FetchContent_Declare(swingle GIT_REPOSITORY ${SWINGLE_URL} GIT_TAG ${SWINGLE_TAG})
  FetchContent_MakeAvailable(swingle)
  file(GENERATE OUTPUT program_path CONTENT $<TARGET_FILE:swingle::program>)
else()
  find_package(swingle 0.1 REQUIRED)
endif()

find_package(ZLIB REQUIRED)
add_executable(main_job main_job.cpp)
target_compile_options(main_job PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(main_job PRIVATE swingle::swingle ZLIB::ZLIB)
