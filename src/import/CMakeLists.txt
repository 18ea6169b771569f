tare_part(import FOLDERS . operators onnx darknet USES tare_graph tare_io tare_engine)
