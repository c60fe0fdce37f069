"""Ordinary Python under a trace: `if`, loops, early exits, and writes to lists and objects.

source.py      find a function's source, and check that it is what is running
rewrite.py     turn its syntax into calls of hooks.py, which picks among these:
paths.py       run both sides of a branch, and join the paths that jumps have parted
heap.py        copy variables and objects before a path changes them, and put them back
merging.py     join what two paths left there; unknowns.py is for what cannot be joined
loops.py       unroll a loop, or decide (plan.py) to trace it once: rolling.py and carrying.py
streams.py     what a loop goes over
indexing.py    `xs[i]`, where `i` is not known yet; fancy.py has `x[mask]` and `x[indices]`
tables.py      the lists behind such an index, and their time in memory
calls.py       which functions are rewritten; stand_ins.py has `max`, `sum` and their kin
gaps.py        calls into pandas
"""
