"""Plots of training runs and networks. Each draws on `ax` or a new figure, and returns the Axes."""

import sys

if __name__ == "nn.plot":  # from here, the imports below would load the whole package a second time
    sys.modules[__name__] = sys.modules["micrograd.nn.plot"]
else:
    from ._plots.charts import decision_boundary, hinton, loss
    from ._plots.diagram import network

__all__ = ["decision_boundary", "hinton", "loss", "network"]
