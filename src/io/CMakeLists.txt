tare_part(io FOLDERS tensors pictures USES tare_graph JPEG::JPEG PNG::PNG ${TARE_EXIF})
