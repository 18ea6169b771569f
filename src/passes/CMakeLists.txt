tare_part(passes FOLDERS . patterns precision quantised USES tare_graph)
