# Each folder here with *_test.cpp files is one program, build/PRESET/tests/FOLDER_test.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_compile_options(-O0)  # tests are most of the compile time and little of the run time
tare_part(test_support FOLDERS support
          USES tare_builder tare_loader tare_report GTest::gmock GTest::gtest rapidcheck)
target_include_directories(tare_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tare_test_support PRIVATE TARE_SHARED="${PROJECT_SOURCE_DIR}/../shared")
if(TARE_HAS_CUDA)
  target_include_directories(tare_test_support SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
endif()

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM files REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
if(NOT TARE_HAS_CUDA)
  list(REMOVE_ITEM folders driver)
endif()
set(TARE_TEST_FOLDERS "" CACHE STRING "The folders whose programs ctest runs; empty: all")
add_custom_target(test_programs)  # those
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  set_target_properties(${folder}_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${folder}_test PRIVATE tare_test_support GTest::gtest_main)
  if(NOT TARE_TEST_FOLDERS OR folder IN_LIST TARE_TEST_FOLDERS)
    gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
    add_dependencies(test_programs ${folder}_test)
  endif()
endforeach()
if(TARE_HAS_CUDA)
  target_include_directories(cuda_test SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})
  target_include_directories(runtime_test SYSTEM PRIVATE ${TARE_CUDA_INCLUDE})

  add_library(stand_in SHARED driver/stand_in/stand_in.cpp)
  set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
  target_include_directories(stand_in PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(stand_in SYSTEM PUBLIC ${TARE_CUDA_INCLUDE})
  target_sources(driver_test PRIVATE runtime/allocations.cpp)
  target_link_libraries(driver_test PRIVATE stand_in)
  if(NOT TARE_TEST_FOLDERS)
    add_subdirectory(emulator)
  endif()
endif()
target_compile_definitions(import_test PRIVATE TARE_DOCS="${PROJECT_SOURCE_DIR}/docs")
target_compile_definitions(runtime_test PRIVATE TARE_STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_link_libraries(vision_test PRIVATE tare_vision_build)
target_link_libraries(nvinfer_test PRIVATE tare::nvinfer)

add_executable(soak endurance/soak.cpp)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(soak PRIVATE tare_loader)
if(NOT TARE_TEST_FOLDERS)
  add_test(NAME Soak.LeavesMemoryLevel
           COMMAND soak ${CMAKE_CURRENT_SOURCE_DIR}/stored/0.1.0/cpu.tare 1000 100)
endif()

add_subdirectory(fuzz)
