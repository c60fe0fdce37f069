"""Work spread over processes, by PyTorch, Dask or joblib, gives what one process gives."""

import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import micrograd
import nn

ROOT = Path(__file__).parent.parent
SEEDS = range(4)


def engine(name):
    if os.environ.get("MICROGRAD_FULL_TESTS") == "1":
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"this test needs {name}")


# Trains on its share of the rows, and writes the module back. Alone, it needs no process group.
TRAINER = """
import pickle, sys
from datetime import timedelta
from pathlib import Path
import torch

folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
exported, X, Y = pickle.loads((folder / "job").read_bytes())
module = exported
if size > 1:
    torch.distributed.init_process_group(
        "gloo", (folder / "store").as_uri(), timedelta(seconds=60), size, rank
    )
    module = torch.nn.parallel.DistributedDataParallel(exported)
optimizer = torch.optim.SGD(module.parameters(), lr=0.1, momentum=0.9)
for _ in range(20):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(module(X[rank::size]), Y[rank::size]).backward()
    optimizer.step()
(folder / f"{rank} of {size}").write_bytes(pickle.dumps(exported))
if size > 1:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


class Awkward(nn.Module):
    """It has gates, gathers, and weights that never get the gradient that DDP would wait for."""

    def __init__(self):
        self.body = nn.MLP(3, [5, 2], activation=micrograd.softplus, skip=True, seed=0)
        self.threshold, self.unused = nn.Value(0.1), nn.Value(0.2)

    def __call__(self, x):
        a, b = self.body(x)
        return micrograd.where(x[0] > self.threshold, a * x[0].sqrt(), b)


@pytest.mark.long
def test_two_torch_processes_match_one(tmp_path):
    torch = engine("torch")
    rng = np.random.default_rng(0)
    X, Y = torch.tensor(rng.uniform(-1, 1, (16, 3))), torch.tensor(rng.uniform(-1, 1, 16))
    (tmp_path / "job").write_bytes(pickle.dumps((nn.to_torch(Awkward(), X[0]), X, Y)))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    places = [("0", "1"), ("0", "2"), ("1", "2")]
    processes = [
        subprocess.Popen([sys.executable, "-c", TRAINER, tmp_path, *p], cwd=ROOT, env=environment)
        for p in places
    ]
    try:
        assert [process.wait(timeout=180) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()

    def weights(rank, size):
        model = Awkward()
        pickle.loads((tmp_path / f"{rank} of {size}").read_bytes()).copy_to(model)
        return model.state_dict()

    alone, first, second = (weights(*place) for place in places)
    assert first == second == pytest.approx(alone, rel=0, abs=1e-12)
    assert alone != pytest.approx(Awkward().state_dict(), abs=0.01)


@pytest.fixture(scope="module", params=["dask", "joblib"])
def spread(request):
    """A `map` that runs in two other processes."""
    if request.param == "joblib":
        joblib = engine("joblib")
        yield lambda f, items: joblib.Parallel(n_jobs=2)(map(joblib.delayed(f), items))
        return
    distributed = engine("dask.distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:  # noqa: SIM117
        with distributed.Client(cluster) as client:
            yield lambda f, items: client.gather(client.map(f, items, pure=False))


# The jobs are local functions, which travel by value: a worker cannot import this file.


@pytest.mark.long
def test_a_sweep_of_models_matches_the_serial_one(spread):
    def train(model):
        X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
        optimizer = nn.SGD(model.parameters(), lr=0.1, momentum=0.9)
        history = nn.fit(
            model, X, Y, loss=nn.squared_error, optimizer=optimizer, epochs=50, compiled=True
        )
        return model, history.loss, os.getpid()

    models = [nn.MLP(2, [4, 1], activation=micrograd.tanh, seed=seed) for seed in SEEDS]
    for (trained, losses, process), model in zip(spread(train, models), models, strict=True):
        assert process != os.getpid()
        assert losses == train(model)[1]
        assert trained.state_dict() == model.state_dict()


def test_a_sweep_of_a_compiled_program_matches_the_serial_one(spread):
    def rosenbrock(p):
        return (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2

    program = micrograd.compile(micrograd.grad(rosenbrock), np.zeros(2))

    def descend(seed):
        point = np.random.default_rng(seed).uniform(-1, 1, 2)
        for _ in range(200):
            point = point - 1e-3 * program(point)
        return tuple(point)

    serial = [descend(seed) for seed in SEEDS]
    assert spread(descend, SEEDS) == serial
    assert len(set(serial)) == len(SEEDS)
