"""The profiler's accounts. A clock that the tests advance makes them exact."""

import pickle
import threading
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
import torch
from helpers import assert_same, rand, run_code
from layer_cases import window_encoder

from torchinc import api
from torchinc.profiling import _devices, _recorder, profile
from torchinc.profiling._recording import recording


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(_recorder, "perf_counter", lambda: clock.now)
    return clock


def taking(clock, name, forward_time, backprop_time=0):
    def backprop(dY):
        clock.now += backprop_time
        return dY

    def forward(model, X, is_train):
        clock.now += forward_time
        return X, backprop

    return api.Model(name, forward)


def costs(report):
    return {
        row.path: [(c.calls, c.total_time, c.self_time) for c in (row.forward, row.backprop)]
        for row in report.rows
    }


def test_each_second_is_charged_once(clock):
    shared = taking(clock, "a", 1, 10)
    model = api.chain(shared, api.residual(shared), taking(clock, "a", 4, 40))
    with profile(model) as report:
        Y, backprop = model.begin_update(rand(1, 2))
        clock.now += 100
        backprop(Y)
        model.predict(Y)
    assert costs(report) == {
        ("chain#1",): [(2, 12, 0), (1, 60, 0)],
        ("chain#1", "a#2"): [(2, 2, 2), (1, 10, 10)],
        ("chain#1", "residual#3"): [(2, 2, 0), (1, 10, 0)],
        ("chain#1", "residual#3", "a#2"): [(2, 2, 2), (1, 10, 10)],
        ("chain#1", "a#4"): [(2, 8, 8), (1, 40, 40)],
        ("(outside)",): [(0, 100, 100), (0, 0, 0)],
    }
    assert report.wall_time == report.root.total_time == 172
    assert str(report).splitlines()[-2:] == [
        "Costs most: (outside), the code around the model, 58.1% of the time.",
        "Slowest layer: a#4 in chain#1, 27.9% of the time.",
    ]
    assert "backprop self ms" in str(report)


@pytest.mark.parametrize(
    ("own", "outside", "headline"),
    [
        (0, 0, "a#2 in outer#1</mark> &ndash; 2.00 s, 100% of the time</p>"),
        (6, 0, "outer#1</mark>, in its own code &ndash; 6.00 s, 75% of the time</p>"),
        (1, 7, "(outside)</mark>, the code around the model &ndash; 7.00 s, 70% of the time<br>"),
    ],
)
def test_the_headline_names_what_costs_most(clock, own, outside, headline):
    def forward(model, X, is_train):
        clock.now += own
        return model.layers[0](X, is_train)

    model = api.Model("outer", forward, layers=[taking(clock, "a", 2, 0)])
    with profile(model) as report:
        model.predict(rand(1, 2))
        clock.now += outside
    assert f"Costs most: <mark>{headline}" in report.to_html()


def test_nothing_is_charged_while_the_recorder_is_suspended(clock):
    model = taking(clock, "a", 2, 0)
    with recording(model, each_node=False) as (report, recorder):
        with recorder.suspended():
            model.predict(rand(1, 2))
        model.predict(rand(1, 2))
        clock.now += 1
    assert [row.self_time for row in report.rows] == [2, 1] and report.wall_time == 3


def test_the_model_is_left_as_it_was_even_after_an_error():
    model, X = window_encoder(), rand(3, 8)
    callbacks = [(node._func, node.init) for node in model.walk()]
    saved, expected = model.to_bytes(), model.predict(X)
    with pytest.raises(ValueError, match="maxout"), profile(model) as report:
        assert model.to_bytes() == saved
        pickled = pickle.dumps(model)
        Y, backprop = model(X, is_train=False)
        model.predict(rand(3, 7))
    assert [(node._func, node.init) for node in model.walk()] == callbacks
    assert b"profiling" not in pickled
    assert_same([Y, pickle.loads(pickled).predict(X)], [expected] * 2)
    table = str(report)
    backprop(Y)
    assert str(report) == table
    assert report.root.total_time == pytest.approx(report.wall_time)


def test_a_fused_row_counts_each_kind_of_layer():
    dense = api.Gelu(3, 3), api.Relu(3, 3), api.Mish(3, 3), api.Linear(3, 3), api.Linear(3, 3)
    model = api.chain(api.add(api.reduce_sum(), api.reduce_last()), *dense).initialize()
    with profile(model) as report:
        model.predict(api.Ragged(rand(5, 3), model.ops.asarray1i([4, 1])))
    kinds = "2 linear, 1 gelu, 1 relu, 1 mish, 1 reduce_sum, 1 reduce_last"
    assert f"fused#2 ({kinds})" in [row.name for row in report.rows]
    first, second = str(report).splitlines()[2:4]
    assert "1 mish, 1 reduce_sum,  " in first and second == "      1 reduce_last)"


def test_a_fused_block_is_one_row_unless_each_node_is_asked_for():
    model, leaves = window_encoder(), {}
    for each_node in False, True:
        with profile(model, each_node=each_node) as report:
            model.predict(rand(3, 8))
        leaves[each_node] = [row.name for row in report.rows if not row.children]
    fused = "fused#3 (2 maxout, 2 layernorm, 2 expand_window, 2 dropout)"
    assert leaves[False] == ["noop#2", fused, "(outside)"]
    assert len(set(leaves[True])) == sum(not node.layers for node in model.walk()) + 1


def test_inside_torchs_profiler_and_inside_another_profile():
    model = api.Linear(2, 3).initialize()
    with torch.profiler.profile() as tracer, profile(model) as outer:
        with profile(model) as inner:
            model.predict(rand(1, 3))
        model.predict(rand(1, 3))
    assert [report.rows[0].forward.calls for report in (outer, inner)] == [2, 1]
    parents = [event.cpu_parent.name for event in tracer.events() if event.name == "aten::linear"]
    assert parents == ["linear#1 forward"] * 2


def test_threads_keep_their_own_places_in_the_tree():
    together = threading.Barrier(3)
    wait = api.Model("wait", lambda model, X, is_train: (together.wait(), None))
    model = api.chain(wait, api.noop())
    with profile(model) as report:
        threads = [threading.Thread(target=model.predict, args=(0,)) for _ in range(3)]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
    assert [(len(row.path), row.forward.calls) for row in report.rows[:-1]] == [
        *[(1, 3), (2, 3), (2, 3)]
    ]


def test_device_time_and_memory_from_a_stand_in_for_cuda(monkeypatch):
    device = SimpleNamespace(now=0)

    class Event:
        def __init__(self, enable_timing):
            self.is_done = False

        def record(self, stream):
            self.time = device.now
            stream.append(self)

        def synchronize(self):
            for event in queue:
                event.is_done = True

        def query(self):
            return self.is_done

        def elapsed_time(self, end):
            assert self.is_done and end.is_done
            return 1000 * (end.time - self.time)

    queue = []
    cuda = SimpleNamespace(
        Event=Event, current_stream=lambda _: queue, memory_allocated=lambda _: 8 * device.now
    )
    meter = _devices.DeviceMeter(torch.device("cuda"), cuda)
    monkeypatch.setattr(_devices.DeviceMeter, "for_nodes", lambda nodes: meter)
    model = api.chain(taking(device, "a", 1, 2), taking(device, "b", 3, 4))
    with profile(model) as report:
        model.begin_update(0)[1](0)
    measured = [
        (c.device_time, c.memory) for r in report.rows[1:3] for c in (r.forward, r.backprop)
    ]
    assert measured == [(1, 8), (2, 16), (3, 24), (4, 32)]
    assert str(report).splitlines()[1].split()[-2] == "10,000.00"


def test_names_stay_text_in_the_page(tmp_path):
    name = '"><img src=x> $a &lt;'
    model = api.chain(api.noop(), api.Linear(2, 3)).initialize()
    model.layers[1].name = name
    with profile(model) as report:
        model.predict(rand(1, 3))
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    report.to_html(tmp_path / "page.html", title="</title><img src=y>")
    parser.feed((tmp_path / "page.html").read_text("utf8"))
    assert f"{name}#3" in texts
    assert not [tag for tag, attributes in tags if tag == "img" or {"src", "href"} & {*attributes}]


def test_what_is_not_a_model_is_refused():
    with pytest.raises(TypeError, match="got str"), profile("en_core_web_sm"):
        pass


def test_components_are_charged_for_their_own_time_only():
    code = """
        import pickle, spacy
        from torchinc.profiling import _recorder, profile
        now = 0
        _recorder.perf_counter = lambda: now

        def spend(seconds, value):
            global now
            now += seconds
            return value

        class Batched:
            def __call__(self, doc):
                return spend(10, doc)

            def pipe(self, docs, batch_size):
                return [self(doc) for doc in list(docs)]

        spacy.Language.component("rule", func=lambda doc: spend(1, doc))
        spacy.Language.factory("batched", func=lambda nlp, name: Batched())
        nlp = spacy.blank("en")
        components = [nlp.add_pipe(name) for name in ("rule", "batched", "sentencizer")]
        tokenizer = nlp.tokenizer
        with profile(nlp) as report:
            with nlp.select_pipes(disable="sentencizer"):
                list(nlp.pipe(spend(100, text) for text in "abc"))
                nlp("d")
            assert isinstance(nlp.get_pipe("batched"), Batched)
            assert type(pickle.loads(pickle.dumps(nlp.tokenizer))) is type(tokenizer)
            nlp.rename_pipe("rule", "renamed")
        assert nlp.tokenizer is tokenizer
        assert [id(each) for _, each in nlp.components] == list(map(id, components))
        print([(row.name, row.forward.calls, row.total_time) for row in report.rows])
    """
    rows = ("rule", 4, 4), ("batched", 4, 40), ("(outside)", 0, 300)
    assert [row for row in eval(run_code(code, hook="1")) if row[2]] == list(rows)


def test_training_a_pipeline(small_pipeline):
    code = f"""
        import spacy
        from spacy.training import Example
        from thinc.api import fix_random_seed
        from torchinc.profiling import profile

        def train(nlp):
            fix_random_seed(0)
            doc = nlp("She ate the pizza in Rome.")
            return nlp.update([Example(nlp.make_doc(doc.text), doc)], drop=0.2), nlp.to_bytes()

        nlp = spacy.load({small_pipeline!r})
        with profile(nlp) as report:
            result = train(nlp)
        assert result == train(spacy.load({small_pipeline!r}))
        assert abs(sum(row.self_time for row in report.rows) - report.wall_time) < 1e-6
        assert max(len(row.name) for row in report.rows if "fused" not in row.name) < 60
        assert str(report).index("forward calls") < 64  # Those are wrapped.
        print(*sorted({{row.path[0] for row in report.rows if row.backprop.calls}}))
        print(*(row.name for row in report.rows if row.name.endswith("optimizer")), sep=",")
    """
    assert run_code(code, hook="1").splitlines() == [
        "ner parser tagger tok2vec",
        "tok2vec optimizer,tagger optimizer,parser optimizer,ner optimizer",
    ]
