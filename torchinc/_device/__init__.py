"""The device array, which plays cupy's part on any torch device, and its numpy-style namespace.

numpy decides each result's dtype and shape rules, and torch computes it. Only `array` and
`namespace` know the array class: the other modules work on tensors.
"""
