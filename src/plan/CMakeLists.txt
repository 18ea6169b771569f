tare_part(plan HOT FOLDERS . USES tare_graph tare_engine)
