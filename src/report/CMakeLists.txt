tare_part(report FOLDERS . USES tare_engine)
