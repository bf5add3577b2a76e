"""One of each kind of schedule."""

from torchinc import api

SCHEDULES = {
    "constant": lambda: api.constant(0.5),
    "constant_then": lambda: api.constant_then(1.0, 3, api.decaying(0.5, 0.1, t=2)),
    "constant_then a list": lambda: api.constant_then(1.0, 3, list(range(100))),
    "compounding": lambda: api.compounding(1, 9, 1.1),
    "slanted_triangular": lambda: api.slanted_triangular(0.1, 30),
    "warmup_linear": lambda: api.warmup_linear(0.1, 5, 30),
    "cyclic_triangular": lambda: api.cyclic_triangular(0.1, 1, 4),
    "plateau": lambda: api.plateau(2, 0.5, api.decaying(1, 0.1)),
}
