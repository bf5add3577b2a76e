"""Faster forms of the kernels, for eager calls. They may read values and branch on sizes, so they
can't be traced. Each also takes tensors on other devices."""
