tare_part(base HOT FOLDERS .)

# Dim::Terms is made of private types, which GCC allows only in the file that it compiles.
set_source_files_properties(dim.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
