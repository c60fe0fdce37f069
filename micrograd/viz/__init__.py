"""See a graph: `draw` it, `explore` it step by step, or have one gradient explained.

outputs.py takes in a graph, ours or a learner's, and modules.py finds its layers and neurons.
snapshot.py copies what there is to show, folding.py and scene.py choose the boxes, style.py and
dot.py write them down, and layout.py runs Graphviz.

drawing.py, exploring.py and explaining.py each hold one of the three. The last writes its algebra
with symbolic.py and formula.py.
"""

from .drawing import draw
from .explaining import explain
from .exploring import explore

__all__ = ["draw", "explain", "explore"]
