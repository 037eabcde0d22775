# What `cmake --install` and the wheel hold. Both can be moved after they are installed.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/treadleConfigVersion.cmake COMPATIBILITY SameMinorVersion)

# The library finds the MPI module and the object for exports beside itself.
function(treadle_install component)
  cmake_parse_arguments(TO "EXCLUDE_FROM_ALL" "LIB;BIN;INCLUDE;CMAKE" "" ${ARGN})
  set(part COMPONENT ${component})
  if(TO_EXCLUDE_FROM_ALL)
    list(APPEND part EXCLUDE_FROM_ALL)
  endif()
  install(TARGETS treadle EXPORT ${component} LIBRARY DESTINATION ${TO_LIB} ${part} INCLUDES DESTINATION ${TO_INCLUDE})
  if(TARGET treadle_mpi)
    install(TARGETS treadle_mpi LIBRARY DESTINATION ${TO_LIB} ${part})
  endif()
  set(object ${PROJECT_BINARY_DIR}/python/treadle/treadle-export)
  install(FILES ${object}-x86_64.o DESTINATION ${TO_LIB} ${part})
  install(FILES ${object}-aarch64.o DESTINATION ${TO_LIB} ${part} OPTIONAL)
  install(TARGETS treadle_command treadle_runner RUNTIME DESTINATION ${TO_BIN} ${part})
  install(DIRECTORY include/treadle DESTINATION ${TO_INCLUDE} ${part})

  install(EXPORT ${component} FILE treadleConfig.cmake NAMESPACE treadle:: DESTINATION ${TO_CMAKE} ${part})
  install(FILES ${PROJECT_BINARY_DIR}/treadleConfigVersion.cmake DESTINATION ${TO_CMAKE} ${part})
  file(RELATIVE_PATH include_from_lib /${TO_LIB} /${TO_INCLUDE})
  configure_file(cmake/treadle.pc.in ${component}/treadle.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${component}/treadle.pc DESTINATION ${TO_LIB}/pkgconfig ${part})
endfunction()

treadle_install(system LIB lib BIN bin INCLUDE include CMAKE lib/cmake/treadle)
if(SKBUILD)
  treadle_install(wheel EXCLUDE_FROM_ALL LIB treadle BIN treadle/bin INCLUDE treadle/include CMAKE treadle/cmake)
  install(TARGETS treadle_command treadle_runner RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel
          EXCLUDE_FROM_ALL)
endif()
