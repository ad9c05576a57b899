# What `cmake --install` gives, and the Debian package that holds the same.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(staged ${PROJECT_BINARY_DIR}/packaging)

set_target_properties(swingle swingle_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS swingle swingle_library EXPORT swingle INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/swingle.h TYPE INCLUDE)

# For other builds. Both kinds of file find the prefix from their own place, so it may move.
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/swingle)
write_basic_package_version_file(${staged}/swingle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT swingle NAMESPACE swingle:: FILE swingle-targets.cmake DESTINATION ${cmake_folder})
install(FILES ${packaging}/swingle-config.cmake ${staged}/swingle-config-version.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH from_pc_to_header ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_compile_flags)
list(JOIN mpi_compile_flags " " mpi_compile_flags)
list(JOIN MPI_C_LIBRARIES " " mpi_libraries)
configure_file(${packaging}/swingle.pc.in ${staged}/swingle.pc @ONLY)
install(FILES ${staged}/swingle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The manual page and the completion, from the program's own tables.
add_executable(swingle_describe ${packaging}/describe.c)
target_link_libraries(swingle_describe PRIVATE swingle_commands)
function(describe kind template output)
  add_custom_command(OUTPUT ${staged}/${output} DEPENDS swingle_describe ${packaging}/${template}
                     COMMAND swingle_describe ${kind} ${packaging}/${template} ${staged}/${output} VERBATIM)
endfunction()
describe(man swingle.1.in swingle.1)
describe(shell completion.bash swingle)
describe(shell completion.zsh _swingle)
add_custom_target(swingle_descriptions ALL DEPENDS ${staged}/swingle.1 ${staged}/swingle ${staged}/_swingle)
install(FILES ${staged}/swingle.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${staged}/swingle DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Under /usr, Debian's zsh looks only in the second.
foreach(folder site-functions vendor-completions)
  install(FILES ${staged}/_swingle DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()

# The documents keep the checkout's layout, so that their links hold.
set(documents ${CMAKE_INSTALL_DATAROOTDIR}/doc/swingle)
install(FILES README.md DESTINATION ${documents})
install(FILES bench/README.md DESTINATION ${documents}/bench)
install(FILES LICENSE DESTINATION ${documents} RENAME copyright)
install(DIRECTORY docs examples DESTINATION ${documents} USE_SOURCE_PERMISSIONS
        REGEX "/(runs|build|__pycache__)$|\\.so$" EXCLUDE)

# A job's results go beside it, where users cannot write once it is installed. So the installed ones name ~.
file(GLOB_RECURSE configs CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} configs/*.yaml)
list(FILTER configs EXCLUDE REGEX "/runs/")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configs})
foreach(config ${configs})
  file(READ ${PROJECT_SOURCE_DIR}/${config} text)
  string(REPLACE "dir: ../runs/" "dir: ~/swingle-runs/" text "${text}")
  file(WRITE ${staged}/${config} "${text}")
  cmake_path(GET config PARENT_PATH folder)
  install(FILES ${staged}/${config} DESTINATION ${CMAKE_INSTALL_DATADIR}/swingle/${folder})
endforeach()

if(NOT is_top_level)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Swingle authors <swingle@packages.invalid>" CACHE STRING "The package's maintainer")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "It takes an ONNX model and a YAML job, and gives the result that one process
gives. The package has the program, and the library with its header.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# What no binary names: the launcher, and the compiler, which is loaded at run time. NVIDIA's libraries are
# optional, and come from no one package.
if(MPI_C_LIBRARIES MATCHES mpich)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS mpich)
  set(mpi_headers libmpich-dev)
else()
  set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
  set(mpi_headers libopenmpi-dev)
endif()
if(SWINGLE_LLVM)
  string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libllvm${llvm_major}")
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "${mpi_headers}, dataset-fashion-mnist")
include(CPack)
