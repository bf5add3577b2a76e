"""The compiled vector types that spaCy's parser links against, from the installed thinc."""

from .._startup.hook import forward_to_compiled

forward_to_compiled(__name__)
