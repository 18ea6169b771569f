if(TARE_HAS_CUDA)
  tare_part(cuda_runtime FOLDERS . USES tare_engine)
  target_include_directories(tare_cuda_runtime SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
else()
  tare_part(cuda_runtime FOLDERS absent USES tare_engine)
  target_sources(tare_cuda_runtime PRIVATE library.cpp nvml.cpp nvtx.cpp)
endif()
tare_part(cuda_tactics FOLDERS tactics USES tare_plan tare_cuda_runtime)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu kernels/*.cuh)
add_custom_command(OUTPUT kernel_files.cpp DEPENDS embed_kernels.cmake ${kernels}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=kernel_files.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake)
target_sources(tare_cuda_tactics PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
