# The wheel's binaries: tare._core, which holds the runtime, libtare_vision, and the tare command.
# scikit-build-core builds this folder; see pyproject.toml.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN tare module.cpp runner.cpp)
target_link_libraries(_core PRIVATE tare_loader)

install(TARGETS _core DESTINATION tare COMPONENT python)
install(FILES $<TARGET_FILE:tare_vision_library> RENAME libtare_vision.so DESTINATION tare COMPONENT python)
# The program itself rather than a script that starts it, so that no Python is in its measurements.
install(TARGETS tare DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
