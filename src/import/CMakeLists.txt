tare_part(import FOLDERS . flow operators extensions onnx darknet USES tare_graph tare_io tare_engine)
