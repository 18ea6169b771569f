tare_part(graph HOT FOLDERS . ops USES tare_base)
