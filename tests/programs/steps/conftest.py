"""The checks in this folder run under the hook: see tests/spacy/test_steps.py."""

import pytest
from hypothesis import HealthCheck, settings

from torchinc._spacy.parser import network
from torchinc._spacy.parser.training import TrainingSteps

settings.register_profile(
    "steps", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("steps")


@pytest.fixture
def scored(monkeypatch):
    """The number of states in each call of our scorer."""
    counts, best_moves = [], network.MoveScorer.best_moves

    def counting(self, ids, valid):
        counts.append(len(ids))
        return best_moves(self, ids, valid)

    monkeypatch.setattr(network.MoveScorer, "best_moves", counting)
    return counts


@pytest.fixture
def backward_passes(monkeypatch):
    calls, finish_steps = [], TrainingSteps.finish_steps
    monkeypatch.setattr(TrainingSteps, "finish_steps", lambda *a: calls.append(finish_steps(*a)))
    return calls
