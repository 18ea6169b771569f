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
