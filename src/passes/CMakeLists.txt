tare_part(passes FOLDERS . USES tare_graph)
