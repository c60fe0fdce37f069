import pytest


@pytest.fixture(params=["host", "baseline"], scope="module")
def cpu(request):
    """Run a test with this processor's features, and again with none of them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MICROGRAD_CPU", request.param)
        yield
