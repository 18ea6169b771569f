tare_part(import FOLDERS . operators extensions onnx darknet USES tare_graph tare_io tare_engine)
