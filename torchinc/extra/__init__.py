from .._startup import incidental

incidental.serve(__name__)
