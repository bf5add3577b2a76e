"""A spaCy pipeline as another, whose networks are ONNX files."""

import os

# onnxruntime reads this when it is imported, which torch's exporter may do before we do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
