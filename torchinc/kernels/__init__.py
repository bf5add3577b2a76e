"""All of torchinc's arithmetic: free functions, tensors in and out, one family to a module.

Kernels take device and dtype from their input and trust their arguments, which `Ops` has checked.
Only those whose names end in an underscore write to an argument. The package is internal.

The forward kernels here can be traced: they read no values, don't branch on the number of rows, and
keep no tensors. Those whose names start with `fast_` give the same results sooner by doing such
things, and so are for eager calls only.
"""

from .._startup.threads import count

count.adapt()
