"""Derivatives as functions, which touch nobody's `grad`.

transforms.py   `grad`, `jacobian`, `hessian` and their kin
recording.py    run the user's function once, on fresh variables
sweeps.py       the chain rule over what was recorded
sparse.py       a Jacobian's nonzeros alone
implicit.py     the derivatives of a root
trees.py        numbers in and out of nested lists, dicts and arrays; records.py has dataclasses
as_numbers.py   hold a function to what it would do on plain numbers
"""
