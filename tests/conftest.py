from hypothesis import HealthCheck, settings

# Seeded and quick by default. For a deeper search: pytest --hypothesis-profile=long
common = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=60, derandomize=True, **common)
settings.register_profile("long", max_examples=2000, derandomize=False, **common)
settings.load_profile("quick")
