"""`fit` and `predict`.

fit.py, predict.py    check what was asked, and run it
choice.py             on which path
tables.py             check the cases
job.py                what both paths share: the cases of each step, their draws, and the history
patience.py           early stopping
eager.py              the steps in plain Python
compiled.py           the same steps as native code
compiled_predict.py   and predictions
purity.py             whether one trace of the model stands for every case
blueprint.py          whether a model is all ours, and if so, exactly how it is built
traces.py             trace one case's loss and gradients, and an optimiser's rule
cache.py              keep traces and code for the calls to come
progress.py           the bar, and advice
"""
