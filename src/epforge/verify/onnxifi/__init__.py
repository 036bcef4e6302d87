"""A host for ONNXIFI backends: it lists them, and proves them by inference."""
