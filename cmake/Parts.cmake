# How a folder of src/ becomes part of a library.

add_library(tare_settings INTERFACE)
target_include_directories(tare_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/src)
target_compile_definitions(tare_settings INTERFACE
  TARE_VERSION="${PROJECT_VERSION}" TARE_HAS_CUDA=$<BOOL:${TARE_HAS_CUDA}>)
# Fused multiply-adds would make folded weights depend on the machine that builds an engine.
target_compile_options(tare_settings INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -ffp-contract=off
  -ffunction-sections -fdata-sections $<$<BOOL:${TARE_WERROR}>:-Werror>)
target_link_options(tare_settings INTERFACE -Wl,--gc-sections)
target_link_libraries(tare_settings INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# tare_part(NAME [HOT] FOLDERS folder... [USES target...])
#
# A static library tare_NAME of the .cpp files directly in the folders. USES is the whole of what it
# may depend on. A HOT part is optimised even under the dev preset.
function(tare_part name)
  cmake_parse_arguments(PART "HOT" "" "FOLDERS;USES" ${ARGN})
  list(TRANSFORM PART_FOLDERS APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${PART_FOLDERS})
  if(NOT sources)
    file(CONFIGURE OUTPUT ${name}_empty.cpp CONTENT "")
    set(sources ${CMAKE_CURRENT_BINARY_DIR}/${name}_empty.cpp)
  endif()
  add_library(tare_${name} STATIC ${sources})
  target_link_libraries(tare_${name} PUBLIC tare_settings ${PART_USES})
  if(PART_HOT AND NOT TARE_SANITIZE)
    target_compile_options(tare_${name} PRIVATE -O2)
  endif()
endfunction()
