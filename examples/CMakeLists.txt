# These see only the public headers and the shared libraries, as a user's program does.
add_executable(demo demo.cpp)
target_link_libraries(demo PRIVATE tare::tare)

add_executable(load_and_run load_and_run.cpp)
target_link_libraries(load_and_run PRIVATE tare::runtime)

add_executable(load_and_run_c load_and_run.c)
target_link_libraries(load_and_run_c PRIVATE tare::runtime)

add_executable(c3d c3d.cpp)
target_link_libraries(c3d PRIVATE tare::tare)

# As TensorRT's programs do, this one uses CUDA's runtime, which tare itself does not.
if(TARE_HAS_CUDA)
  find_library(TARE_CUDART NAMES cudart_static cudart HINTS ${TARE_CUDA_INCLUDE}/.. PATH_SUFFIXES lib64 lib)
endif()
if(TARE_CUDART AND EXISTS ${TARE_CUDA_INCLUDE}/crt/host_defines.h)
  add_executable(c3d_nvinfer c3d_nvinfer.cpp)
  set_target_properties(c3d_nvinfer PROPERTIES CXX_STANDARD 14)
  target_include_directories(c3d_nvinfer SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
  target_link_libraries(c3d_nvinfer PRIVATE tare::nvinfer ${TARE_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
endif()
