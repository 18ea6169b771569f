# Only the sanitize preset can link this; `make fuzz` runs it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources})
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fuzz
                      UNITY_BUILD ON)
target_link_libraries(fuzz PRIVATE tare_test_support tare_vision)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
