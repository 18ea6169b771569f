tare_part(plan HOT FOLDERS lower memory search USES tare_passes tare_engine)
