from .._startup import _incidental

_incidental.serve(__name__)
