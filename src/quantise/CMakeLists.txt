tare_part(quantise FOLDERS . USES tare_passes tare_io tare_loader)
# Every activation of every sample passes through it.
set_source_files_properties(histogram.cpp PROPERTIES COMPILE_OPTIONS -O2)
