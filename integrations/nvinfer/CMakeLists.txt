# TensorRT's C++ API. It stands on libtare's public API.
#
# The build tree's tensorrt/ and the installed lib/tare/tensorrt/ are laid out as TensorRT's own
# folder is, and are on no search path until a user puts them there.
set(root ${PROJECT_BINARY_DIR}/tensorrt)
set(installed_root ${CMAKE_INSTALL_LIBDIR}/tare/tensorrt)

file(GLOB sources CONFIGURE_DEPENDS *.cpp layers/*.cpp network/*.cpp running/*.cpp)
add_library(tare_nvinfer SHARED ${sources})
add_library(tare::nvinfer ALIAS tare_nvinfer)
target_include_directories(tare_nvinfer PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE ..)
target_link_libraries(tare_nvinfer PRIVATE tare::tare tare_settings nlohmann_json::nlohmann_json)
# It serves programs of both versions, and itself has the wider extents.
target_compile_definitions(tare_nvinfer PRIVATE NV_TENSORRT_MAJOR=10)
set_source_files_properties(json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_options(tare_nvinfer PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tare_nvinfer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${root}/lib
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      INSTALL_RPATH "$ORIGIN/../../.." EXPORT_NAME nvinfer
                      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # its headers are most of each file

file(MAKE_DIRECTORY ${root}/lib)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${root}/include SYMBOLIC)
foreach(name nvinfer nvinfer_plugin nvonnxparser)
  file(CREATE_LINK libtare_nvinfer.so ${root}/lib/lib${name}.so SYMBOLIC)
  install(FILES ${root}/lib/lib${name}.so DESTINATION ${installed_root}/lib COMPONENT tensorrt)
endforeach()
install(TARGETS tare_nvinfer EXPORT tensorrt LIBRARY DESTINATION ${installed_root}/lib COMPONENT tensorrt
        INCLUDES DESTINATION ${installed_root}/include)
install(DIRECTORY include DESTINATION ${installed_root} COMPONENT tensorrt)
