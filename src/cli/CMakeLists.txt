# Commands register themselves, so they are linked as objects rather than from a library.
file(GLOB sources CONFIGURE_DEPENDS *.cpp common/*.cpp commands/*.cpp selftest/*.cpp)
add_executable(tare ${sources})
target_link_libraries(tare PRIVATE tare_builder tare_loader tare_report tare_vision_build CLI11::CLI11)
set_source_files_properties(common/parser.cpp PROPERTIES COMPILE_OPTIONS -O0)  # slow to optimise
add_subdirectory(trtexec)
