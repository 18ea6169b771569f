tare_part(engine FOLDERS . USES tare_base ${TARE_XXHASH})

set(schema_header ${CMAKE_CURRENT_BINARY_DIR}/engine_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${TARE_FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/engine.fbs
  DEPENDS engine.fbs
  VERBATIM)
target_sources(tare_engine PRIVATE ${schema_header})
set_source_files_properties(checksum.cpp PROPERTIES COMPILE_OPTIONS -O2)
