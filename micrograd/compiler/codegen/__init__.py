"""LLVM code, written with ir.py.

maths.py      each op's value; elementary.py and special.py have the functions
kernels.py    each kind of step; update.py is an optimiser's
tape.py       the loop that plays a tape of kernel calls, on threads where that pays (sharing.py)
rows.py       cases from an array's rows into lanes, and back
loops/        a program with loops, which looks up now and then for Ctrl-C (interrupts.py)
entry.py      the quick way in from Python
"""
