tare_part(plan FOLDERS . USES tare_graph tare_engine)
