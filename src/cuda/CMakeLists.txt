if(TARE_HAS_CUDA)
  tare_part(cuda_runtime FOLDERS runtime USES tare_engine)
  target_include_directories(tare_cuda_runtime SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
else()
  tare_part(cuda_runtime FOLDERS runtime/absent USES tare_engine)
  target_sources(tare_cuda_runtime PRIVATE runtime/library.cpp runtime/nvml.cpp runtime/nvtx.cpp)
endif()
tare_part(cuda_tactics FOLDERS . compile tune ops ops/* ops/gemm/*
          USES tare_plan tare_cuda_runtime)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ops/*.cu ops/*.cuh)
add_custom_command(OUTPUT kernel_files.cpp DEPENDS compile/embed_kernels.cmake ${kernels}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/ops -DOUTPUT=kernel_files.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/compile/embed_kernels.cmake)
target_sources(tare_cuda_tactics PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
