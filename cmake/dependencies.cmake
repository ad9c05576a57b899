# Finds the system's libraries and gathers them in the target swingle_dependencies.

find_package(PkgConfig REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
pkg_check_modules(SWINGLE_PACKAGES REQUIRED IMPORTED_TARGET hwloc yaml-0.1 libprotobuf-c libcjson libxxhash
                  libutf8proc)

# oneDNN's own CMake package asks for OpenCL, which only its GPU engine needs.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

# libcsv has no package file.
find_path(SWINGLE_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(SWINGLE_CSV_LIBRARY csv REQUIRED)

add_library(swingle_dependencies INTERFACE)
target_include_directories(swingle_dependencies SYSTEM INTERFACE ${DNNL_INCLUDE_DIR} ${SWINGLE_CSV_INCLUDE_DIR})
target_link_libraries(swingle_dependencies INTERFACE MPI::MPI_C OpenMP::OpenMP_C ZLIB::ZLIB
                      PkgConfig::SWINGLE_PACKAGES ${DNNL_LIBRARY} ${SWINGLE_CSV_LIBRARY} ${CMAKE_DL_LIBS} m)
target_link_options(swingle_dependencies INTERFACE LINKER:--as-needed)
