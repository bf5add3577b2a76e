"""A program imports `thinc.x`, so PyInstaller can't see that it needs `torchinc.x`."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from torchinc._startup.hook import COMPILED_MODULES

_NOT_FOR_RUN_TIME = "torchinc._spacy.export", "torchinc._startup.pyinstaller", "torchinc.mypy"

hiddenimports = collect_submodules("torchinc", lambda name: not name.startswith(_NOT_FOR_RUN_TIME))
hiddenimports += COMPILED_MODULES
datas = collect_data_files("torchinc", excludes=["_pyinstaller"])
