"""The steps of spaCy's greedy parser and entity recognizer, in batches and on torch.

`moves` describes the transition systems, and `network` scores their states. `entities` and `arcs`
decode with those, and `training` stands in for spaCy's model of one step. `components` has the
subclasses that spaCy's factories build. They ask `checks` whether to leave the work to spaCy, and
`batching` whether to keep its batches, and reach into its transition model through `step_models`.
`mends` has their fixes for spaCy's faults. On an unknown release of spaCy, `probe` first compares
them with its own classes, on `samples`.
"""
