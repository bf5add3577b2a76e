"""What small transformer pipelines give, on whichever library `thinc` is.

Usage: python transformer_jobs.py FILE DEVICE CASE ...

A case is "curated-ARCHITECTURE" or "hf-ARCHITECTURE", and then perhaps "-VARIANT".
"""

import copy
import functools
import os
import pickle
import sys
import traceback
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import thinc
import tiny_transformers as tiny
import torch
from spacy_transformers.data_classes import HFObjects
from thinc import api

if thinc.__name__ == "torchinc":
    from torchinc.profiling import profile
else:
    profile = nullcontext

MODULE_OPTIONS = {
    "everything": {"output_hidden_states": True, "output_attentions": True},
    "decoder": {"is_decoder": True, "use_cache": False},
    "sequences": {"head": "ForSequenceClassification"},
    "tokens": {"head": "ForTokenClassification"},
}
TOKENIZER_OPTIONS = {"left": {"padding_side": "left"}, "truncated": {"model_max_length": 70}}


class Mixing(torch.nn.Linear):
    """It depends on the padding."""

    def forward(self, X):
        return super().forward(X + X.mean(1, keepdim=True))


def first_linear(module):
    return next(each for each in module.modules() if type(each) is torch.nn.Linear)


def edit(nlp, variant):
    wrapper = tiny.wrapper_of(nlp)
    module = wrapper.shims[0]._model
    linear = first_linear(module)
    forward = linear.forward
    if variant == "layer":
        linear.__class__ = Mixing
    elif variant == "subclass":
        module.__class__ = type(type(module).__name__, (type(module),), {"__module__": __name__})
    elif variant == "hook":
        linear.register_forward_hook(lambda _, X, Y: Y + Y.mean(1, keepdim=True))
    elif variant == "forward":
        linear.forward = functools.wraps(forward)(lambda X: forward(X + X.mean(1, keepdim=True)))
    elif variant == "kernel":  # As the package "kernels" leaves a module.
        linear.forward, linear._kernel_repo = lambda X: forward(X), object()
    elif variant == "converter":
        convert = wrapper.attrs["convert_outputs"]
        wrapper.attrs["convert_outputs"] = functools.wraps(convert)(lambda *a: convert(*a))
    elif variant == "unmasked":
        module.curated_encoder.padding_idx = 0
    elif variant == "embedded":
        nlp.replace_listeners("transformer", "tagger", ["model.tok2vec"])
    elif variant == "copied":
        for node in nlp.get_pipe("transformer").model.walk():
            node.init = None  # The curated plugin's loader of pieces can't be pickled.
        nlp = pickle.loads(pickle.dumps(copy.deepcopy(nlp)))
    return nlp


def pipeline(plugin, architecture, variant):
    if plugin == "curated":
        api.fix_random_seed(0)
        nlp = tiny.curated_pipeline(architecture, all_layers=variant == "everything")
    else:
        nlp = tiny.hugging_face_pipeline()
        module = tiny.hugging_face_module(architecture, **MODULE_OPTIONS.get(variant, {}))
        tokenizer = tiny.letter_tokenizer(**TOKENIZER_OPTIONS.get(variant, {}))
        model = nlp.get_pipe("transformer").model
        model.attrs["set_transformer"](model, HFObjects(tokenizer, module, None))
    has_head = "head" in MODULE_OPTIONS.get(variant, ())  # No listener can read those.
    return nlp if has_head else edit(tiny.initialized(nlp), variant)


def on_host(value):
    if isinstance(value, list | tuple):
        return type(value)(map(on_host, value))
    if isinstance(value, api.Ragged):
        return on_host((value.dataXd, value.lengths))
    return value.detach().cpu().numpy() if torch.is_tensor(value) else api.to_numpy(value)


def readable(data):
    """Each field of a document's trf_data, or of a whole batch."""
    if hasattr(data, "all_outputs"):
        return {"all_outputs": on_host(data.all_outputs)}
    fields = {name: on_host(value) for name, value in data.model_output.items()}
    return {"mask": data.wordpieces.attention_mask, **fields}


@contextmanager
def noting_shapes():
    """The shape of the ids in each call of a transformer."""
    shapes, call = [], api.PyTorchShim.__call__

    def noted(shim, inputs, is_train):
        shapes.append(tuple((inputs.args or [inputs.kwargs["input_ids"]])[0].shape))
        return call(shim, inputs, is_train)

    with patch.object(api.PyTorchShim, "__call__", noted):
        yield shapes


def gradients(nlp):
    shims = [s for _, each in nlp.pipeline for node in each.model.walk() for s in node.shims]
    parameters = [p for shim in shims for p in shim._model.parameters()]
    return on_host([p.grad for p in parameters if p.grad is not None])


def results(plugin, architecture, variant=""):
    nlp, texts = pipeline(plugin, architecture, variant), tiny.texts()
    transformer, found = nlp.get_pipe("transformer"), {}
    with profile(nlp) as report, noting_shapes() as found["shapes"]:
        batch = transformer.predict(list(map(nlp.make_doc, texts)))
    found["report"] = str(report)
    if plugin == "hf":
        found |= {"batch": readable(batch), "type": type(batch.model_output).__name__}
        if "logits" in batch.model_output:
            return found
    empty = ["", ""]
    if (plugin, variant) == ("curated", "everything"):  # On thinc too, its listener refuses these.
        texts, empty = list(filter(str.strip, texts)), []
    docs = [*nlp.pipe(texts), *nlp.pipe([]), *nlp.pipe(empty), *map(nlp, empty), nlp(texts[0])]
    found["tags"] = [[token.tag_ for token in doc] for doc in docs]
    found["docs"] = [readable(doc._.trf_data) for doc in docs]
    with patch("torch.autograd.backward", wraps=torch.autograd.backward) as backward:
        # The gradients add up.
        batches = texts[:9], [], texts[9:]
        found["losses"] = [nlp.update(tiny.examples(nlp, each), sgd=False) for each in batches]
    return found | {"gradients": gradients(nlp), "backward passes": backward.call_count}


def main(file, device, *cases):
    if device != "numpy":
        from torchinc._padding import groups

        api.set_current_ops(api.TorchOps(device))
        groups.ON_ACCELERATOR = groups.ON_CPU  # Or these few spans would make one group.
    found = {}
    for case in cases:
        try:
            with patch.dict(os.environ, {"TORCHINC_REGROUP": "0"} if "-off" in case else {}):
                found[case] = results(*case.split("-"))
        except Exception:
            found[case] = traceback.format_exc()
    Path(file).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
