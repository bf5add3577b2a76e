"""A program for PyInstaller to bundle. It answers from a spawned worker and from itself."""

import json
import multiprocessing
import sys

import torchinc

if "--install" in sys.argv:
    torchinc.install()

import service

if __name__ == "__main__":
    multiprocessing.freeze_support()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        from_worker = pool.map(service.annotate, service.TEXTS)
    print(json.dumps([from_worker, list(map(service.annotate, service.TEXTS))]))
