"""spaCy on a device, in a child process. Usage: device_jobs.py RESULT_FILE JOB [ARGS ...]"""

import pickle
import sys
from contextlib import nullcontext
from pathlib import Path

import spacy
from spacy.tokens import Doc
from spacy.training import Example
from spacy_jobs import annotations, labelled, saved_models, texts
from thinc.api import Adam, get_current_ops

SMALL = "en_core_web_sm"


def documents(nlp, count, length):
    words = [token.text for token in nlp.make_doc(" ".join(texts()[:120]))]
    return [Doc(nlp.vocab, words=words[i * length : (i + 1) * length]) for i in range(count)]


def self_labelled(nlp, count, length):
    gold = nlp.pipe(documents(nlp, count, length))
    return list(map(Example, documents(nlp, count, length), gold))


def crossings():
    """By (documents, tokens in each): uploads, reads, waits and the operators that vary."""
    from torchinc.testing import count_activity

    nlp, counts = spacy.load(SMALL), {"predict": {}, "update": {}}
    batches = {size: self_labelled(nlp, *size) for size in [(4, 10), (16, 10), (16, 30)]}
    optimizer = nlp.resume_training()
    nlp.update(batches[4, 10], sgd=optimizer)  # The first has one optimizer step fewer.
    for size in (8, 20), (64, 10), (64, 80), (200, 25):
        with count_activity() as counts["predict"][size]:
            list(nlp.pipe(documents(nlp, *size)))
    for size, examples in batches.items():
        with count_activity() as counts["update"][size]:
            nlp.update(examples, sgd=optimizer, drop=0.1)
    return {
        kind: {size: vars(activity) for size, activity in each.items()}
        for kind, each in counts.items()
    }


def training():
    """The losses of a tagger and a sentence recognizer that listen to one encoder."""
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 96}
    nlp.add_pipe("tok2vec")
    for name in "tagger", "senter":
        nlp.add_pipe(name, config={"model": {"tok2vec": listener}})
    examples = [labelled(nlp, text, 12) for text in texts()[:6]] + [labelled(nlp, "")]
    optimizer = nlp.initialize(lambda: examples)
    losses = [nlp.update(examples, drop=0.0, sgd=optimizer) for _ in range(6)]
    tags = [[token.tag_ for token in doc] for doc in nlp.pipe(e.x.copy() for e in examples)]
    nlp.get_pipe("tagger").model.get_ref("softmax").get_param("b")[0] = float("nan")
    try:
        nlp.update(examples, sgd=optimizer)
    except ValueError as error:
        refusal = str(error)
    return [{name: float(loss) for name, loss in each.items()} for each in losses], tags, refusal


def repeated():
    """Twice, the second time with TF32 allowed: predictions, and the weights after training."""
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    from backends import allowing_tf32, deterministic

    runs, has_cudas_rules = [], "mps" not in device_name()
    for setting in nullcontext, allowing_tf32:
        nlp = spacy.load(SMALL)
        untrained, examples = saved_models(nlp), self_labelled(nlp, 4, 20)
        with setting():
            found = map(annotations, nlp.pipe(documents(nlp, 40, 30)))
            predictions = [(tokens, tensor.tobytes()) for tokens, tensor in found]
            spacy.util.fix_random_seed(0)
            optimizer = Adam()
            with deterministic() if has_cudas_rules else nullcontext():
                for _ in range(2):
                    nlp.update(examples, sgd=optimizer, drop=0.1)
        runs.append((predictions, saved_models(nlp)))
    return untrained, *runs


def device_name():
    return repr(get_current_ops().xp)


if __name__ == "__main__":
    result, job, *arguments = sys.argv[1:]
    Path(result).write_bytes(pickle.dumps((device_name(), globals()[job](*arguments))))
