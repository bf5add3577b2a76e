"""How often the host and the device exchange data doesn't depend on the size of a batch."""

import numpy
import pytest
from helpers import assert_same, keys, rand

from torchinc import api
from torchinc.testing import count_activity


def crossings(work):
    with count_activity() as activity:
        work()
    return activity.to_device, activity.to_host, activity.waits


@pytest.mark.parametrize("count,length", [(2, 3), (30, 12)])
def test_an_encoder_uploads_its_input_and_reads_only_the_gradients_norms(count, length):
    with api.use_ops("torch", device="sim"):
        tables = api.concatenate(*(api.HashEmbed(4, 9, column=i) for i in range(2)))
        window = api.chain(api.expand_window(), api.Maxout(8, 24, dropout=0.1, normalize=True))
        model = api.chain(api.with_array(tables), api.with_array(window, pad=1)).initialize()
    Xs, optimizer = [keys(length, 2) for _ in range(count)], api.Adam()

    def update():
        Ys, backprop = model.begin_update(Xs)
        backprop(Ys)
        model.finish_update(optimizer)

    update()
    assert crossings(lambda: model.predict(Xs)) == (1, 0, 0)
    assert crossings(update) == (1, 1, 1)


TRUTHS = {
    "names": lambda rows: list(numpy.random.choice(["a", "b", "c", "", "!b"], rows).tolist()),
    "numbers": lambda rows: numpy.random.randint(0, 3, rows),
    "distributions": lambda rows: api.NumpyOps().softmax(rand(rows, 3)),
}


def guesses_and_truths(kind, lengths):
    guesses = [api.NumpyOps().softmax(rand(rows, 3)) for rows in lengths]
    return guesses, list(map(TRUTHS[kind], lengths))


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kind", TRUTHS)
def test_a_sequence_loss_takes_its_batch_at_once(kind, normalize):
    loss = api.SequenceCategoricalCrossentropy(
        names=list("abc"), missing_value="", neg_prefix="!", normalize=normalize
    )
    ops, counts = api.TorchOps("sim"), set()
    for lengths in [20, 0, 15], [4, 9, 1] * 10:
        guesses, truths = guesses_and_truths(kind, lengths)
        on_device = list(map(ops.asarray, guesses))
        with count_activity() as activity:
            gradients, total = loss(on_device, truths)
        counts.add((activity.to_device, activity.to_host))
        assert_same(([each.get() for each in gradients], total), loss(guesses, truths))
    assert len(counts) == 1


def test_a_sequence_with_the_wrong_number_of_truths_is_refused_though_the_total_fits():
    guesses, truths = guesses_and_truths("numbers", [2, 3])
    with pytest.raises(ValueError, match="3 truths for 2 rows"):
        api.SequenceCategoricalCrossentropy()(
            list(map(api.TorchOps("sim").asarray, guesses)), truths[::-1]
        )
