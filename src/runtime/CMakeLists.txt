tare_part(loader FOLDERS . USES tare_cpu_runtime tare_cuda_runtime)
