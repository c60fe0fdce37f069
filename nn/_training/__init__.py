"""`fit` and `predict`.

fit.py         check what was asked, and choose a path
tables.py      check the cases
eager.py       the job, and its steps in plain Python
compiled.py    the same steps as native code
purity.py      whether one trace of the model stands for every case
progress.py    the bar
"""
