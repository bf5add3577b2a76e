"""The compiled BLAS table that spaCy's parser links against, from the installed thinc."""

from .._startup.hook import forward_to_compiled

forward_to_compiled(__name__)
