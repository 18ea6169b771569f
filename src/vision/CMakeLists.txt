# What a process that runs models on pictures needs. It holds nothing of the builder.
tare_part(vision FOLDERS config preprocess decode track draw pipeline
          USES tare_loader tare_io hwy::hwy ${TARE_YAML} ${TARE_INIH})
get_target_property(instruction_sets tare_cpu_runtime COMPILE_DEFINITIONS)
set_source_files_properties(preprocess/cpu_scaler.cpp PROPERTIES COMPILE_DEFINITIONS "${instruction_sets}")
set_source_files_properties(preprocess/cpu_scaler.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(decode/masks.cpp decode/yolo.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
if(TARE_HAS_CUDA)
  target_include_directories(tare_vision SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
endif()

# The other end of pipeline/engines.h, in the `tare` program.
tare_part(vision_build FOLDERS pipeline/build USES tare_vision tare_builder)

# NAME_source.inc: a kernel after its headers, as one string.
function(tare_embed_vision_kernel name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(source "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    string(APPEND source "${text}")
  endforeach()
  string(REGEX REPLACE "#(pragma once|include)[^\n]*" "" source "${source}")
  file(CONFIGURE OUTPUT ${name}_source.inc CONTENT "R\"cuda(@source@)cuda\"\n" @ONLY)
endfunction()
tare_embed_vision_kernel(scale ../io/pictures/bilinear.h preprocess/sampling.h preprocess/scale.cu)
tare_embed_vision_kernel(score_filter decode/score_filter_job.h decode/score_filter.cu)
