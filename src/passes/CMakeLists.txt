tare_part(passes FOLDERS . patterns precision USES tare_graph)
