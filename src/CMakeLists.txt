# Each part may use only those above it.
add_subdirectory(base)
add_subdirectory(engine)
add_subdirectory(graph)
add_subdirectory(io)
add_subdirectory(import)
add_subdirectory(passes)
add_subdirectory(plan)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(runtime)
add_subdirectory(quantise)
add_subdirectory(builder)
add_subdirectory(report)
add_subdirectory(vision)
add_subdirectory(cli)

# tare_library(TARGET NAME PARTS part...)
#
# The shared library libNAME. It exports what the parts mark as TARE_API, and holds as much of the
# other parts as those use.
function(tare_library target name)
  cmake_parse_arguments(LIBRARY "" "" "PARTS" ${ARGN})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${target} SHARED)
  foreach(part IN LISTS LIBRARY_PARTS)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:tare_${part}>)
    target_link_libraries(${target} PRIVATE tare_${part})
  endforeach()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS ${exports}
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  # It stays loaded, as it may have installed a signal handler.
  target_link_options(${target} PRIVATE -Wl,--version-script=${exports} -Wl,--as-needed
                                        -Wl,-z,nodelete)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} INTERFACE cxx_std_20)
endfunction()

tare_library(tare_runtime tare_runtime PARTS base engine loader)
tare_library(tare_full tare PARTS base engine loader quantise builder)
tare_library(tare_vision_library tare_vision PARTS base engine loader vision)
add_library(tare::vision ALIAS tare_vision_library)
add_library(tare::runtime ALIAS tare_runtime)
add_library(tare::tare ALIAS tare_full)
