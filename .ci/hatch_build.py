"""Fill in the extras from pyproject.toml, less the packages that have no wheel on this platform.

A requirement's markers cannot tell musl from glibc, nor a free-threaded Python from the usual one.
"""

import runpy
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class Extras(MetadataHookInterface):
    def update(self, metadata):
        wheels = runpy.run_path(str(Path(self.root, "micrograd/core/wheels.py")))
        lacking = wheels["lacking"](*wheels["here"]())
        extras, so_far = {}, []
        for extra, lines in self.config["extras"].items():
            so_far += [line for line in lines if Requirement(line).name not in lacking]
            extras[extra] = so_far.copy()
        metadata["optional-dependencies"] = extras
