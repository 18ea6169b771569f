# A libcuda and a libnvrtc that run kernels on the host; see docs/testing.md.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
list(FILTER sources EXCLUDE REGEX nvrtc.cpp)
add_library(emulated_driver SHARED ${sources})
add_library(emulated_nvrtc SHARED library/nvrtc.cpp)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD OFF)
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
set_target_properties(emulated_driver emulated_nvrtc PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(emulated_driver PRIVATE -O2)
target_include_directories(emulated_driver PRIVATE ..)
target_include_directories(emulated_driver SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
target_compile_definitions(emulated_driver PRIVATE
  EMULATOR_COMPILER="g++" EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/library"
  EMULATOR_CACHE="${CMAKE_CURRENT_BINARY_DIR}/kernels")
target_link_libraries(emulated_driver PRIVATE tare_base)
add_custom_target(emulator DEPENDS emulated_driver emulated_nvrtc)

# tare_emulated_test(SM PROGRAM FILTER SHARD SHARDS)
#
# Each architecture takes other tactics and another share of the cases: all on all would take hours.
function(tare_emulated_test sm program filter shard shards)
  set(name Emulated.Sm${sm}.${program})
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/emulate ${sm} $<TARGET_FILE:${program}>
           --gtest_filter=${filter} --gtest_random_seed=${sm} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "needs a GPU\n;PASSED  . 0 " ENVIRONMENT
    "TARE_TACTICS_SAMPLED=1;GTEST_SHARD_INDEX=${shard};GTEST_TOTAL_SHARDS=${shards}")
endfunction()

set(case *EveryTactic*/)
set(products ${case}conv_*:${case}matmul_*:${case}bytes_*:${case}blocked_*:${case}attention_*)
tare_emulated_test(87 cuda_test *EveryTactic*-*large 0 1)
tare_emulated_test(53 cuda_test ${products}-*large 0 3)
tare_emulated_test(72 cuda_test ${products}-*large 1 3)
tare_emulated_test(75 cuda_test ${products}-*large 2 3)
tare_emulated_test(89 cuda_test ${products}:${case}*fp8*-*large 0 3)
tare_emulated_test(53 conformance_test *CudaFp32* 0 2)
tare_emulated_test(75 conformance_test *CudaFp16* 1 2)
