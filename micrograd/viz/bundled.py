"""A script that draws with the Graphviz inside the pygraphviz wheel. layout.py runs it.

It has a process of its own because a crash in Graphviz would take the user's session with it.
"""

import json
import sys

if __name__ == "__main__":
    import pygraphviz

    engine, format, sources = json.load(sys.stdin)
    for source in sources:
        sys.stdout.buffer.write(pygraphviz.AGraph(string=source).draw(format=format, prog=engine))
