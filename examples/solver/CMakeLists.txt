cmake_minimum_required(VERSION 3.20)
project(burgers LANGUAGES C)

if(NOT TARGET swingle::swingle)
  find_package(swingle 0.1 REQUIRED)
endif()
add_executable(burgers burgers.c)
target_link_libraries(burgers PRIVATE swingle::swingle m)
