"""Draw the ratios that run.py measured: python chart.py FILE JSON."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9})
titles, peers, ratios, targets = zip(*json.loads(sys.argv[2]), strict=True)
figure = Figure(figsize=(8, 0.3 * len(titles) + 1), layout="constrained")
axes = figure.subplots()
colours = ["#0072b2" if r >= t else "#e69f00" for r, t in zip(ratios, targets, strict=True)]
axes.barh(titles, [r - 1 for r in ratios], left=1, color=colours, height=0.6)
axes.plot(targets, titles, "k|", markersize=13, markeredgewidth=1.5, label="target")
for title, peer, ratio, target in zip(titles, peers, ratios, targets, strict=True):
    axes.text(1.06 * max(ratio, target), title, f"{ratio:.1f}× {peer}", va="center")
axes.set(
    xscale="log", xlim=(0.9 * min(1, *ratios), 4 * max(ratios)), ylim=(len(titles) - 0.4, -0.6)
)
axes.set_xlabel("times better than the best peer (orange: short of the target)")
axes.xaxis.set_major_formatter("{x:g}×")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(loc="lower right", frameon=False)
figure.savefig(sys.argv[1], metadata={"Date": None} if sys.argv[1].endswith(".svg") else None)
