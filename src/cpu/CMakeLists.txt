tare_part(cpu_runtime HOT FOLDERS . kernels USES tare_engine hwy::hwy ${TARE_PTHREADPOOL})
tare_part(cpu_tactics FOLDERS tactics USES tare_plan)
