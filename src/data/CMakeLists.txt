tare_part(data FOLDERS . USES tare_graph JPEG::JPEG PNG::PNG)
