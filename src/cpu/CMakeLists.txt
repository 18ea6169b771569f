tare_part(cpu_runtime HOT FOLDERS runtime runtime/operations runtime/quantised runtime/windows kernels
          USES tare_engine hwy::hwy)
# That leaves AVX-512, AVX2, NEON and the portable code: more would only add size and compile time.
target_compile_definitions(tare_cpu_runtime PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

tare_part(cpu_tactics FOLDERS tactics USES tare_plan)
set_source_files_properties(tactics/packing.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Highway includes each of these again for every instruction set.
file(GLOB kernels kernels/*.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
