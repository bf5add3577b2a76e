"""The steps of spaCy's greedy parser and entity recognizer, in batches and on torch.

`moves` describes the transition systems, and `network` scores their states. `entities` and `arcs`
decode with those, and `training` stands in for spaCy's model of one step. `components` has the
subclasses that spaCy's factories build. They ask `checks` whether to leave the work to spaCy, and
reach into its transition model through `step_models`.
"""
