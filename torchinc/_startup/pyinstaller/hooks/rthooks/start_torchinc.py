"""A bundle reads no .pth files, so this does torchinc.pth's job before the program starts."""

import os

if os.environ.get("TORCHINC") == "1":
    __import__("torchinc").install()
