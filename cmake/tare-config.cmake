# find_package(tare [COMPONENTS runtime builder vision tensorrt]) defines what is installed of:
#
#   tare::runtime   loads and runs engines (runtime)
#   tare::c         the same library through tare/c_api.h, without asking for C++20 (runtime)
#   tare::tare      builds them too (builder)
#   tare::vision    runs them on pictures and video (vision)
#   tare::nvinfer   TensorRT's C++ API (tensorrt)

foreach(tare_component runtime builder vision tensorrt)
  include(${CMAKE_CURRENT_LIST_DIR}/tare-${tare_component}.cmake OPTIONAL
          RESULT_VARIABLE tare_${tare_component}_FOUND)
  if(tare_${tare_component}_FOUND)
    set(tare_${tare_component}_FOUND TRUE)
  endif()
endforeach()

if(NOT TARGET tare::c)
  add_library(tare::c INTERFACE IMPORTED)
  set_target_properties(tare::c PROPERTIES INTERFACE_LINK_LIBRARIES $<LINK_ONLY:tare::runtime>
    INTERFACE_INCLUDE_DIRECTORIES $<TARGET_PROPERTY:tare::runtime,INTERFACE_INCLUDE_DIRECTORIES>)
endif()

foreach(tare_component IN LISTS tare_FIND_COMPONENTS)
  if(tare_FIND_REQUIRED_${tare_component} AND NOT tare_${tare_component}_FOUND)
    set(tare_FOUND FALSE)
    set(tare_NOT_FOUND_MESSAGE "tare's component '${tare_component}' is not installed. The components \
are runtime (libtare-runtime-dev), builder (libtare-dev), vision (libtare-vision-dev) and \
tensorrt (tare-tensorrt).")
  endif()
endforeach()
unset(tare_component)
