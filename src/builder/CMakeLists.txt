tare_part(builder FOLDERS . USES tare_import tare_passes tare_quantise tare_cpu_tactics tare_cuda_tactics)
