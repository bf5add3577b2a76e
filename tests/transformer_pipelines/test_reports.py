"""What `torchinc info` says of the plugins, and what grouping costs on a device."""

import pytest

INFO = """
from unittest.mock import patch
from torchinc import _padding
from torchinc._cli import main

main(["info"])
with patch.dict("os.environ", TORCHINC_REGROUP="0"):
    main(["info"])
with patch.object(_padding, "installed_version", lambda name: "99.0"):
    main(["info"])
"""
UNKNOWN_VERSION = """
from unittest.mock import patch
import transformer_jobs as jobs
from torchinc import _padding

with patch.object(_padding, "installed_version", lambda name: "99.0"):
    found = jobs.results("hf", "Bert")
assert len(found["shapes"]) == 1
print(found["report"])
"""
WAITS = """
import tiny_transformers as tiny, transformer_jobs as jobs
from torchinc import api, testing
from torchinc._padding import groups

api.set_current_ops(api.TorchOps("sim"))
nlp = jobs.pipeline({plugin!r}, "Roberta", "")
wrapper, docs = tiny.wrapper_of(nlp), list(map(nlp.make_doc, tiny.texts()))
seen = []
for groups.ON_ACCELERATOR in groups.Budget(2000, 100), groups.Budget(200, 0):
    with testing.count_activity() as activity, jobs.noting_shapes() as shapes:
        nlp.get_pipe("transformer").model.begin_update(docs)
    seen.append((len(shapes), activity.waits))
(few, waits), (many, later_waits) = seen
assert many > 2 * few and later_waits <= waits, seen
"""


def test_info_says_what_is_in_use_and_why(jobs, tmp_path):
    lines = jobs.run_code(tmp_path, INFO).splitlines()
    on, off, unknown = (line for line in lines if line.startswith("spans"))
    assert on.count("grouped by length") == 2
    assert off.count("padded to the longest, as TORCHINC_REGROUP is 0") == 2
    assert unknown.count("99.0 is not a version that torchinc knows") == 2


def test_an_unknown_version_is_left_alone(jobs, tmp_path):
    assert "spacy-transformers 99.0 is not a version" in jobs.run_code(tmp_path, UNKNOWN_VERSION)


@pytest.mark.parametrize("plugin", ["curated", "hf"])
def test_more_groups_make_no_more_waits_for_a_device(jobs, tmp_path, plugin):
    jobs.run_code(tmp_path, WAITS.format(plugin=plugin))
