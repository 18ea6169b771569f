# A user's project. The tests copy it out of the checkout, with its sources from examples/.
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(tare 0.1 REQUIRED COMPONENTS runtime builder)

add_executable(build_engine build_engine.cpp)
target_link_libraries(build_engine PRIVATE tare::tare)

add_executable(from_cxx load_and_run.cpp)
target_link_libraries(from_cxx PRIVATE tare::runtime)

# The C API as an old C++ compiler has it.
configure_file(load_and_run.c old.cpp COPYONLY)
add_executable(from_old_cxx ${PROJECT_BINARY_DIR}/old.cpp)
set_target_properties(from_old_cxx PROPERTIES CXX_STANDARD 11)
target_compile_options(from_old_cxx PRIVATE -Wall -Wextra -pedantic -Werror)
target_link_libraries(from_old_cxx PRIVATE tare::c)
