tare_part(plan HOT FOLDERS cut lower memory search USES tare_passes tare_engine)
