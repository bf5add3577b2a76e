"""The version: the release of thinc whose API this is, then our own release number.

Under the hook this is also `thinc.__version__`, so programs that compare it keep working.
"""

__version__ = "10.0.0.3"
__release__ = True
