# cmake -DFOLDER=... -DOUTPUT=... -P embed_kernels.cmake: defines tactics/kernel_files.h.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.cu ${FOLDER}/*.cuh)
set(text "#include \"cuda/tactics/kernel_files.h\"\n\n")
string(APPEND text "std::string_view tare::cuda::kernel_file(std::string_view name) {\n")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} source)
  string(APPEND text "  if (name == \"${name}\") return R\"kernel(${source})kernel\";\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  return {};\n}\n")
