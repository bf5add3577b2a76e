"""A spaCy pipeline as a folder of ONNX files. `standalone.py` becomes that folder's `pipeline.py`."""
