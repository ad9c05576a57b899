# find_package(swingle) gives the library swingle::swingle, which brings MPI, and swingle::program.

include(CMakeFindDependencyMacro)
if(NOT CMAKE_C_COMPILER_LOADED)
  enable_language(C) # FindMPI needs it, even in a C++ or Fortran project
endif()
find_dependency(MPI COMPONENTS C)
include(${CMAKE_CURRENT_LIST_DIR}/swingle-targets.cmake)
