from .. import _incidental

_incidental.serve(__name__)
