# What `cmake --install` installs besides the integrations' own files, and how CPack divides it all.
# docs/install.md lists the components.
include(CMakePackageConfigHelpers)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tare)
set(pc_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The .pc files name their folders from where they lie, so that an installed tree can be moved.
foreach(folder LIBDIR INCLUDEDIR)
  file(RELATIVE_PATH pc_${folder} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${folder}})
endforeach()

# tare_install_library(TARGET COMPONENT ALIAS DESCRIPTION HEADER...)
#
# The library goes into COMPONENT. What compiling against it takes goes into COMPONENT-dev.
function(tare_install_library target component alias description)
  set(development COMPONENT ${component}-dev)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${alias})
  install(TARGETS ${target} EXPORT ${component}
          LIBRARY COMPONENT ${component} NAMELINK_COMPONENT ${component}-dev
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${component} NAMESPACE tare:: FILE tare-${component}.cmake
          DESTINATION ${config_folder} ${development})

  list(TRANSFORM ARGN PREPEND include/tare/ OUTPUT_VARIABLE headers)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tare ${development})

  get_target_property(library ${target} OUTPUT_NAME)
  string(REPLACE _ - name ${library})
  configure_file(cmake/tare.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${pc_folder} ${development})
endfunction()

tare_install_library(tare_runtime runtime runtime "Loads and runs tare's engines"
                     arena.h c_api.h custom.h engine.h generate.h ledger.h result.h stored_engine.h
                     temporary_file.h tensorrt_marks.h types.h video_parser.h)
tare_install_library(tare_full builder tare "Builds, loads and runs tare's engines"
                     build.h calibration.h composing.h network.h onnx_model.h tare.h)

tare_install_library(tare_vision_library vision vision "Runs tare's engines on pictures and video" vision.h)
install(DIRECTORY include/tare/vision DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tare COMPONENT vision-dev)

install(EXPORT tensorrt NAMESPACE tare:: FILE tare-tensorrt.cmake DESTINATION ${config_folder}
        COMPONENT tensorrt)

write_basic_package_version_file(tare-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tare-config.cmake ${PROJECT_BINARY_DIR}/tare-config-version.cmake
        DESTINATION ${config_folder} COMPONENT runtime-dev)

install(TARGETS tare COMPONENT cli)

# Debian packages

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_OUTPUT_FILE_PREFIX ${PROJECT_SOURCE_DIR}/build/dist)
set(CPACK_PACKAGE_CONTACT "The tare maintainers" CACHE STRING "The Maintainer field of the packages")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
# dpkg-shlibdeps sees one package at a time, and has to find libtare from the others.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# tare_package(COMPONENT NAME SECTION DESCRIPTION [NEEDED_COMPONENT...])
macro(tare_package component name section description)
  string(TOUPPER ${component} upper)
  list(APPEND CPACK_COMPONENTS_ALL ${component})
  set(CPACK_DEBIAN_${upper}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${upper}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${upper}_DESCRIPTION "${description}")
  set(CPACK_COMPONENT_${upper}_DEPENDS ${ARGN})
  install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${name}
          COMPONENT ${component})
endmacro()

set(abi ${PROJECT_VERSION_MAJOR})
tare_package(runtime libtare-runtime${abi} libs "The library that loads and runs engines.")
tare_package(runtime-dev libtare-runtime-dev libdevel "The runtime's C and C++ headers." runtime)
tare_package(builder libtare${abi} libs "The library that builds engines, and runs them too.")
tare_package(builder-dev libtare-dev libdevel "The builder's C++ headers." builder runtime-dev)
tare_package(cli tare science "The tare command.")
tare_package(vision libtare-vision${abi} libs "The library that runs engines on pictures and video." cli)
tare_package(vision-dev libtare-vision-dev libdevel "Its C and C++ headers." vision runtime-dev)
# It opens Pango by name.
set(CPACK_DEBIAN_CLI_PACKAGE_RECOMMENDS "libpangoft2-1.0-0, fonts-dejavu-core")
if(TARGET tare_gstreamer)
  tare_package(gstreamer tare-gstreamer video "The GStreamer elements, and the tare app command." cli)
  # GStreamer opens these by name, so dpkg-shlibdeps cannot see them.
  set(CPACK_DEBIAN_GSTREAMER_PACKAGE_DEPENDS gstreamer1.0-plugins-base)
  set(CPACK_DEBIAN_GSTREAMER_PACKAGE_RECOMMENDS
      "gstreamer1.0-libav, gstreamer1.0-plugins-good, gstreamer1.0-plugins-ugly, gstreamer1.0-tools")
endif()
tare_package(tensorrt tare-tensorrt libdevel
             "trtexec and TensorRT's C++ API on tare, in a folder of their own." builder-dev cli)

include(CPack)
