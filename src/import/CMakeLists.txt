tare_part(import FOLDERS . onnx darknet USES tare_graph tare_data)
