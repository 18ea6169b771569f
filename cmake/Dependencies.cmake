# The libraries that tare stands on, and the tools that make building it quicker.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(TARE_EXIF exif REQUIRED)
find_library(TARE_YAML yaml REQUIRED)
# Its options are global variables, so tare has a copy of its own.
find_library(TARE_INIH libinih.a REQUIRED)
find_library(TARE_XXHASH xxhash REQUIRED)
find_library(TARE_MINIZIP minizip) # without it, .npz files are refused
find_program(TARE_FLATC flatc REQUIRED)
find_path(TARE_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)

# Ubuntu 22.04 packages no Highway this recent, so there it is built along with tare.
find_package(hwy 1.0.3 QUIET)
if(NOT hwy_FOUND)
  message(STATUS "Highway 1.0.3 or later (libhwy-dev) is not installed: fetching it")
  include(FetchContent)
  FetchContent_Declare(highway GIT_REPOSITORY https://github.com/google/highway.git
                       GIT_TAG 1.0.3 GIT_SHALLOW ON SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(highway)
  # Its own CMakeLists.txt would add tests and install rules. The library is these few files.
  set(hwy_sources aligned_allocator.cc per_target.cc print.cc targets.cc)
  list(TRANSFORM hwy_sources PREPEND ${highway_SOURCE_DIR}/hwy/)
  add_library(tare_hwy STATIC ${hwy_sources})
  target_include_directories(tare_hwy SYSTEM PUBLIC ${highway_SOURCE_DIR})
  add_library(hwy::hwy ALIAS tare_hwy)
endif()

# Only headers: the driver, NVRTC and NVML are opened at run time.
if(TARE_CUDA)
  set(packages lib/python3*/site-packages/nvidia/cu*)
  file(GLOB wheels "$ENV{VIRTUAL_ENV}/${packages}" ${PROJECT_SOURCE_DIR}/build/venv/${packages})
  find_path(TARE_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${wheels}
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
  # With relative paths, one checkout's objects serve another.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${TARE_CCACHE})
endif()
