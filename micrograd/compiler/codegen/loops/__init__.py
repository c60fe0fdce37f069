"""A program with loops, as one LLVM function.

For a single call, numbers are scalars, and a loop whose turns only add things up runs them side by
side in a vector. For `map`, each row has a lane, and a loop goes on until its last lane is done.
Derivatives that travel together are one vector in the first case, and one each in the second.

writer.py builds on memory.py, and that on numbers.py. All are told of the program by shapes.py.
"""
