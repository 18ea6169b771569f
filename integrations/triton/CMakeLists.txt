# A Triton backend, under two names: `tensorrt`, for configs that say tensorrt_plan, and `tare`.
set(backends ${PROJECT_BINARY_DIR}/tensorrt/backends)
set(installed ${CMAKE_INSTALL_LIBDIR}/tare/tensorrt/backends)

add_library(triton_tare MODULE backend.cpp served_model.cpp)
target_link_libraries(triton_tare PRIVATE tare::tare tare_settings nlohmann_json::nlohmann_json)
set_target_properties(triton_tare PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${backends}/tare
                      INSTALL_RPATH "$ORIGIN/../../../..")

file(MAKE_DIRECTORY ${backends}/tensorrt)
file(CREATE_LINK ../tare/libtriton_tare.so ${backends}/tensorrt/libtriton_tensorrt.so SYMBOLIC)
install(TARGETS triton_tare LIBRARY DESTINATION ${installed}/tare COMPONENT tensorrt)
install(FILES ${backends}/tensorrt/libtriton_tensorrt.so DESTINATION ${installed}/tensorrt COMPONENT tensorrt)
