"""Proves by inference that a library works. Only its child processes load ONNX Runtime."""
