# The sanitize presets. Their flags are chosen so that CI can afford a second build.

set(TARE_SANITIZE "" CACHE STRING "Clang's sanitizers: address,undefined or thread")
if(NOT TARE_SANITIZE)
  return()
endif()

# Unoptimised, the standard library's templates are most of the code. They have their own
# assertions, and their branches tell a fuzzer nothing.
set(unchecked ${PROJECT_BINARY_DIR}/unchecked.txt)
file(CONFIGURE OUTPUT ${unchecked} CONTENT "[undefined|coverage]\nsrc:*/include/c++/*\n")
add_compile_definitions(_GLIBCXX_ASSERTIONS TARE_SANITIZED)
add_compile_options(-fsanitize=${TARE_SANITIZE} -fno-sanitize-recover=all -fno-sanitize=vptr,function
                    -fsanitize-ignorelist=${unchecked} -gline-tables-only
                    -Wno-deprecated-declarations)  # GCC 12's std::stable_sort sets it off
add_link_options(-fsanitize=${TARE_SANITIZE})
if(TARE_SANITIZE MATCHES address)
  add_compile_options(-fsanitize-address-use-after-return=never)
  set(fuzzing -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=${unchecked})
else()
  # Its operator new cannot be replaced, as the tests do. It still sees the malloc underneath.
  add_link_options(-fno-sanitize-link-c++-runtime)
endif()

function(tare_instrument_parts)
  file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/cpu/kernels/*.cpp)
  set_source_files_properties(${kernels} TARGET_DIRECTORY tare_cpu_runtime
                              PROPERTIES COMPILE_OPTIONS -O1)
  target_compile_options(tare_base PRIVATE -O1)

  # The fuzzer steers by the code that reads files.
  foreach(part base engine graph io import builder report vision cuda_tactics cpu_runtime)
    target_compile_options(tare_${part} PRIVATE ${fuzzing})
  endforeach()
endfunction()
cmake_language(DEFER CALL tare_instrument_parts)
