"""Derivatives as functions, which touch nobody's `grad`.

transforms.py   `grad`, `jacobian`, `hessian` and their kin
recording.py    run the user's function once, on fresh variables
sweeps.py       the chain rule over what was recorded
trees.py        numbers in and out of nested lists, dicts and arrays
"""
