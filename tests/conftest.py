import os
from collections import Counter

from hypothesis import HealthCheck, settings

# Seeded and quick by default. For a deeper search: pytest --hypothesis-profile=long
common = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=60, derandomize=True, **common)
settings.register_profile("long", max_examples=2000, derandomize=False, **common)
settings.load_profile("quick")


def pytest_collection_modifyitems(config, items):
    """A long test runs every fifth of its cases, or none. MICROGRAD_FULL_TESTS=1 runs them all."""
    if os.environ.get("MICROGRAD_FULL_TESTS") == "1" or config.option.keyword:
        return
    counts, left_out = Counter(), set()
    for item in items:
        if item.get_closest_marker("long") and "::" not in "".join(config.args):
            counts[item.function] += 1
            if counts[item.function] % 5:
                left_out.add(item)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
