tare_part(base HOT FOLDERS .)

# Dim::Terms is made of private types, which GCC allows only in the file that it compiles.
set_source_files_properties(dim.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(instance ${PROJECT_SOURCE_DIR}/cmake/fmt_for_clang.cpp)
  target_sources(tare_base PRIVATE ${instance})
  set_source_files_properties(${instance} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
endif()
