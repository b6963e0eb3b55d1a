"""Where applications import ONNX Runtime's classes from."""
