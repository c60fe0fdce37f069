"""The two ways in which a check does not pass."""


class GradientError(AssertionError):
    """A gradient differs from finite differences by more than their own error explains."""


class Undecided(Exception):
    """Finite differences cannot tell whether the gradient is right here: at a kink, say."""
