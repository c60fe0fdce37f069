"""NumPy, SciPy and pandas on Values. It loads when one of them first meets a Value.

protocols.py     how NumPy hands a call over, and the arrays that hold Values
items.py         how one formula serves both paths: Python decides now, a trace when it runs
elementwise.py   NumPy's ufuncs
scientific.py    those of `scipy.special`
reductions.py    sums, means and their kin
selections.py    sorting, searching and picking
casting.py       `astype` and `zeros_like`
integers.py      arrays of integers, where a trace cannot know the numbers
grids.py         spacing, interpolating and differencing
masks.py         `x[mask]` and products of masks, where a trace cannot know the mask
linalg.py        `np.linalg`, on the formulas of factors.py
frames.py        pandas
refusals.py      what to write in place of what cannot work
"""
