"""What PyInstaller needs to bundle torchinc. It finds this through an entry point."""

import os


def hook_folders() -> list[str]:
    return [os.path.join(os.path.dirname(__file__), "hooks")]
