tare_part(plan HOT FOLDERS lower memory search USES tare_graph tare_engine)
