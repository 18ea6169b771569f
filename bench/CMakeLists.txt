add_executable(cost_terms EXCLUDE_FROM_ALL fit/cost_terms.cpp)
target_link_libraries(cost_terms PRIVATE tare_cuda_tactics tare_builder)

add_executable(streams EXCLUDE_FROM_ALL video/streams.cpp)
target_link_libraries(streams PRIVATE tare::vision)
