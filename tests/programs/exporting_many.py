"""Export several saved pipelines in one process, each to a folder with "-onnx" after its name.

Usage: exporting_many.py FOLDER ... It prints the refusals as JSON, by the folders' names.
"""

import json
import sys
from pathlib import Path

import spacy

from torchinc._spacy.export.folder import export
from torchinc.export import ExportError

TEXTS = ["Ada met Bob in Oslo. The cats paid them well!", "One", "Zoë  and 42 😀\n\nmet"]

if __name__ == "__main__":
    refusals = {}
    for source in map(Path, sys.argv[1:]):
        try:
            export(spacy.load(source), source.with_name(f"{source.name}-onnx"), TEXTS, str)
        except ExportError as error:
            refusals[source.name] = str(error)
    print(json.dumps(refusals))
