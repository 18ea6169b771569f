# The elements, and the program behind `tare app`. Both keep to the API of GStreamer 1.14 and GLib
# 2.56, which JetPack 4 has.
if(TARE_GSTREAMER)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(GSTREAMER QUIET IMPORTED_TARGET gstreamer-video-1.0>=1.14 gstreamer-app-1.0)
  endif()
endif()
if(NOT TARE_GSTREAMER OR NOT GSTREAMER_FOUND)
  message(STATUS "GStreamer's headers are not in use: this build has no elements and no `tare app`")
  return()
endif()

tare_part(gstreamer_support FOLDERS . USES tare::vision PkgConfig::GSTREAMER)
target_include_directories(tare_gstreamer_support PUBLIC ..)
target_compile_definitions(tare_gstreamer_support PUBLIC
  GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_56 GLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_56)
target_link_options(tare_gstreamer_support INTERFACE -Wl,--as-needed)

file(GLOB sources CONFIGURE_DEPENDS elements/*.cpp)
add_library(tare_gstreamer MODULE ${sources})
target_link_libraries(tare_gstreamer PRIVATE tare_gstreamer_support)
target_link_options(tare_gstreamer PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tare_gstreamer PROPERTIES OUTPUT_NAME gsttare INSTALL_RPATH $ORIGIN/..
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gstreamer-1.0)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS app/*.cpp)
add_executable(tare_app ${sources})
target_link_libraries(tare_app PRIVATE tare_gstreamer_support nlohmann_json::nlohmann_json)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tare_app PROPERTIES OUTPUT_NAME tare-app INSTALL_RPATH $ORIGIN/${libraries})

# tare_app_option(NAME PKG_CONFIG_MODULE SINK): without the library, that sink is refused.
function(tare_app_option name module sink)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  target_compile_definitions(tare_app PRIVATE TARE_HAS_${name}=$<BOOL:${${name}_FOUND}>)
  if(${name}_FOUND)
    target_link_libraries(tare_app PRIVATE PkgConfig::${name})
  else()
    message(STATUS "${module} is not installed: this `tare app` has no ${sink} sink")
  endif()
endfunction()
tare_app_option(RTSP_SERVER gstreamer-rtsp-server-1.0 RTSP)
tare_app_option(RDKAFKA rdkafka Kafka)
tare_app_option(MOSQUITTO libmosquitto>=1.6 MQTT)

add_dependencies(tare_gstreamer tare)  # which builds their engines
add_dependencies(tare_app tare)

install(TARGETS tare_gstreamer LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/gstreamer-1.0
        COMPONENT gstreamer)
install(TARGETS tare_app COMPONENT gstreamer)
