tare_part(cuda_runtime FOLDERS . USES tare_engine)
tare_part(cuda_tactics FOLDERS tactics USES tare_plan tare_cuda_runtime)
