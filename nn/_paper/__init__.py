"""The experiments of Rumelhart, Hinton and Williams (1986), a file each, on the public API alone.

experiment.py has what they share, and figures.py writes their pictures.
"""

from .encoder import Encoder
from .experiment import Experiment
from .family import Family, LiteralFamily
from .recurrent import Recurrent
from .symmetry import Symmetry
from .xor import Xor

EXPERIMENTS: dict[str, type[Experiment]] = {
    "symmetry": Symmetry,
    "xor": Xor,
    "encoder": Encoder,
    "family": Family,
    "family-literal": LiteralFamily,
    "recurrent": Recurrent,
}
