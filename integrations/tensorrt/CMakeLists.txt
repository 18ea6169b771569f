# TensorRT's Python module: these bindings of NvInfer.h, under integrations/python/tare/tensorrt.
#
# A wheel has it as tare.tensorrt. The build tree has it as tensorrt/python/tensorrt, for PYTHONPATH.
if(CMAKE_CROSSCOMPILING OR TARE_SANITIZE)
  return()
endif()
if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET HINTS ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Python's headers or nanobind are not installed: no `import tensorrt`")
  return()
endif()

set(CMAKE_UNITY_BUILD OFF)  # for nanobind's own files
nanobind_add_module(tare_tensorrt STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN tare module.cpp network.cpp)
target_link_libraries(tare_tensorrt PRIVATE tare::nvinfer)
target_compile_definitions(tare_tensorrt PRIVATE NV_TENSORRT_MAJOR=10)
set(package ${PROJECT_BINARY_DIR}/tensorrt/python/tensorrt)
set_target_properties(tare_tensorrt PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH "$ORIGIN")

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS ../python/tare/tensorrt/*.py ../python/tare/tensorrt/*.pyi ../python/tare/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  # The libraries lie beside the module under their sonames, since a wheel holds no links.
  install(TARGETS tare_tensorrt DESTINATION tare/tensorrt COMPONENT python)
  foreach(library tare_full tare_nvinfer)
    set_target_properties(${library} PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
    install(FILES $<TARGET_FILE:${library}> RENAME $<TARGET_SONAME_FILE_NAME:${library}>
            DESTINATION tare/tensorrt COMPONENT python)
  endforeach()
endif()
