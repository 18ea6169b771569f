tare_part(report FOLDERS . render engine tensorrt watch USES tare_engine tare_cuda_runtime)

# The page's style and scripts go into the library as two strings, between which a report's data goes.
foreach(file page.css page.js charts.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS render/page/${file})
  string(MAKE_C_IDENTIFIER ${file} variable)
  file(READ render/page/${file} ${variable})
endforeach()
configure_file(render/page/page_source.h.in page_source.h @ONLY)
