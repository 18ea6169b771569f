# These see only the public headers and the shared libraries, as a user's program does.
add_executable(demo demo.cpp)
target_link_libraries(demo PRIVATE tare::tare)

add_executable(load_and_run load_and_run.cpp)
target_link_libraries(load_and_run PRIVATE tare::runtime)
