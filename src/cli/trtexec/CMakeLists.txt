# Part of the `tare` program, which acts as trtexec when it is called by that name.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tare_trtexec OBJECT ${sources})
target_link_libraries(tare_trtexec PRIVATE tare_settings)
set_target_properties(tare_trtexec PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(TARE_HAS_CUDA)
  target_include_directories(tare_trtexec SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
endif()
target_link_libraries(tare PRIVATE tare_trtexec)

# The link has a folder of its own, so that it hides NVIDIA's only for a user who wants that.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tensorrt/bin)
file(CREATE_LINK ../../bin/tare ${PROJECT_BINARY_DIR}/tensorrt/bin/trtexec SYMBOLIC)
set(folder ${CMAKE_INSTALL_LIBDIR}/tare/tensorrt/bin)
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_LIBDIR}/tare/tensorrt/bin ${CMAKE_INSTALL_FULL_BINDIR}/tare)
file(CREATE_LINK ${program} ${CMAKE_CURRENT_BINARY_DIR}/trtexec SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/trtexec DESTINATION ${folder} COMPONENT tensorrt)
