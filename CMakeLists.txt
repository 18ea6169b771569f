cmake_minimum_required(VERSION 3.22)
project(tare VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "An inference engine that states its memory and keeps to a budget")

option(TARE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TARE_CUDA "Build the CUDA backend if CUDA's headers are found" ON)
option(TARE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Dependencies.cmake)
include(cmake/Parts.cmake)

add_subdirectory(src)
add_subdirectory(integrations/trtexec)
add_subdirectory(examples)
add_subdirectory(bench)
if(TARE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
