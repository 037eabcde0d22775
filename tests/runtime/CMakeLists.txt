treadle_tests(runtime runtime)
# The runtime then finds the mock drivers before any real ones.
add_dependencies(runtime_test mock_cuda mock_hip)
target_link_options(runtime_test PRIVATE LINKER:--disable-new-dtags LINKER:-rpath,${PROJECT_BINARY_DIR}/tests/mock_drivers)
