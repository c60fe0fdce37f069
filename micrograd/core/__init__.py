"""What engine.py and ops.py lean on. It is pure Python, on the standard library.

reals.py       what counts as a real number
clock.py       the order in which nodes are born
scope.py       what a Value stands for just now: itself, a number, or any number
node.py        how any op becomes a node
op.py          what an op is; floats.py has the formulas that `math` lacks
source.py      the user's line, for messages; extras.py and wheels.py say what to install
graph.py       how everything else reads a node

These build on the table in ops.py:

corners.py     powers, angles and logsumexp, whose slopes need care
special.py     rounding, remainders, the gamma function and other rarer ops
series.py      the series behind those, which the compiler shares
switches.py    comparisons, look-ups, and the chain rule with gates that open at run time
lists.py       dot, total, logsumexp and take
operators.py   the operators and methods of a Value
karpathy.py    `_prev`, `_op` and `_backward`
copying.py     pickle and deepcopy
notes.py       which module call made which nodes
"""
