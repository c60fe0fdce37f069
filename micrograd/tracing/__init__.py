"""Run a function so that its graph is the whole story, and holds for other inputs too.

capture.py      the one way in: `trace`, which gives a flat graph (flat.py)
guards.py       what happens when Python looks at a number that can change
purity.py       whether a second run would do the same
primitives.py   users' ops, whose rules are traced in order to compile and to pickle
"""
