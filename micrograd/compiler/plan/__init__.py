"""From a flat graph to a tape of kernel calls.

simplify.py    recover sums of products, and drop the gates that cannot matter
schedule.py    group alike nodes into steps: maps, sums, matrix products, runs (with chains.py)
layout.py      give each node an address, and fill the tape (with memory.py and products.py)

A program with loops has no tape: loops.py simplifies it, and places.py gives it addresses.
"""
