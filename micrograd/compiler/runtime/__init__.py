"""Build native code (native.py) and run it, on threads where that pays (crew.py).

single.py     one call
mapping.py    a call for each row
looping.py    either, for a program with loops
staged.py     one call of such a program, whose other arithmetic is large
descent.py    whole epochs of gradient descent, over the batches of batches.py
slots.py      the `data` and `grad` of many Values, in and out
"""
