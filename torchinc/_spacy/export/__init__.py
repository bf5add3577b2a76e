"""A spaCy pipeline as a folder of ONNX files. `standalone.py` becomes its `pipeline.py`."""
