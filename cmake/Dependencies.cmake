# The libraries that tare stands on, and the tools that make building it quicker.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(TARE_PTHREADPOOL pthreadpool REQUIRED)
find_library(TARE_XXHASH xxhash REQUIRED)
find_program(TARE_FLATC flatc REQUIRED)
find_path(TARE_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)

# Only headers: the driver, NVRTC and NVML are opened at run time.
if(TARE_CUDA)
  find_path(TARE_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
            PATH_SUFFIXES include)
endif()
if(TARE_CUDA AND TARE_CUDA_INCLUDE)
  set(TARE_HAS_CUDA ON)
else()
  set(TARE_HAS_CUDA OFF)
  message(STATUS "CUDA's headers are not in use: this build of tare is CPU-only")
endif()

find_program(TARE_CCACHE ccache)
if(TARE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TARE_CCACHE})
endif()
