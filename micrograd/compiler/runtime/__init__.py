"""Build native code (native.py) and run it, on threads where that pays (crew.py).

single.py     one call
mapping.py    a call for each row
looping.py    either, for a program with loops
descent.py    whole epochs of gradient descent
"""
