"""A stack as one ONNX file, traced from the code that predicts in Python."""
