"""The steps of spaCy's greedy parser and entity recognizer, in batches and on torch.

components: the subclasses that spaCy's factories build.
checks, batching: whether a component's model is supported, and whether it may get larger batches.
moves, systems: the two transition systems, and reading a component's.
network: choosing moves with a model's weights.
entities, arcs, stacks: decoding.
compiled_loop: decoding few states, with spaCy's own loop.
step_models, training: replacing the step model that spaCy's transition model gives.
fixes: for two of spaCy's bugs.
probe, samples: comparing these steps with spaCy's, on a release of spaCy that isn't known.
"""
