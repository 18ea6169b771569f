tare_part(engine FOLDERS . USES tare_base ${TARE_XXHASH})
