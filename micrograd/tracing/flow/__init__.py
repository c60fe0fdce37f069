"""Ordinary Python under a trace: `if`, loops, early exits, and writes to lists and objects.

source.py      find a function's source, and check that it is what is running
rewrite.py     turn its syntax into calls of hooks.py, which picks among these:
paths.py       run both sides of a branch, and join the paths that jumps have parted
merging.py     remember and join what those paths did to variables and objects
loops.py       unroll a loop, or trace its body once (with carrying.py)
indexing.py    `xs[i]`, where `i` is not known yet
calls.py       which functions are rewritten, and what stands in for `max`, `sum` and their kin
"""
