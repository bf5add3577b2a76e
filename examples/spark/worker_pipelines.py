"""Loading a pipeline once in each of Spark's Python workers.

Spark sends a script's own functions anew with each task, so a cache has to be in a module.
"""

import importlib
import sys
from functools import cache

import spacy
from pyspark import SparkFiles
from spacy.language import Language


@cache
def installed(name: str) -> Language:
    return spacy.load(name)


@cache
def exported(archive: str) -> Language:
    folder = SparkFiles.get(archive)
    sys.path.insert(0, folder)
    return importlib.import_module("pipeline").load(folder)
