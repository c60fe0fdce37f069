"""NumPy, SciPy and pandas on Values. It loads when one of them first meets a Value.

protocols.py   how NumPy hands a call over, and the arrays that hold Values
linalg.py      `np.linalg`
frames.py      pandas
"""
