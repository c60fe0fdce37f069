"""Run a function so that its graph is the whole story, and holds for other inputs too.

capture.py      the one way in: `trace`, which gives a flat graph (flat.py)
attempts.py     run the function, and again if the plan for its loops has to change
flow/           its branches and loops; conditions.py has the truths that they test
recorder.py     what the graph cannot hold: the loops, memory and checks of steps.py
slopes.py       the chain rule through those steps, forwards or in reverse.py
effects.py      reading and setting `data` and `grad`; updates.py has long loops of those
backward.py     `backward()`; writes.py knows which nodes a new `data` has left out of date
blocks.py       a large matrix, left to NumPy
guards.py       what happens when Python looks at a number that can change
purity.py       whether a second run would do the same; leftovers.py has what a run leaves behind
errors.py       what a trace refuses, and what a program raises
primitives.py   users' ops, whose rules are traced in order to compile and to pickle
"""
