tare_part(base HOT FOLDERS .)
