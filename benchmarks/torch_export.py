"""Time a training step of `nn.to_torch(model)` against the same network written in PyTorch.

python benchmarks/torch_export.py
"""

import time
from itertools import pairwise

import torch

import nn
from micrograd import relu, sigmoid, tanh

NETWORKS = [  # widths, our activation, PyTorch's, cases in a batch
    ((6, 2, 1), sigmoid, torch.nn.Sigmoid, 64),
    ((2, 16, 16, 1), relu, torch.nn.ReLU, 100),
    ((64, 64, 10), tanh, torch.nn.Tanh, 32),
    ((784, 128, 10), relu, torch.nn.ReLU, 64),
]


def by_hand(widths, activation):
    layers = []
    for nin, nout in pairwise(widths):
        layers += [torch.nn.Linear(nin, nout, dtype=torch.float64), activation()]
    return torch.nn.Sequential(*layers[:-1])


def timer(module, x):
    """A function that gives the seconds per training step over a short burst."""
    optimizer = torch.optim.SGD(module.parameters(), lr=1e-3)
    target = torch.randn_like(module(x))

    def seconds(steps=20):
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(module(x), target).backward()
            optimizer.step()
        return (time.perf_counter() - began) / steps

    return seconds


def main():
    torch.set_num_threads(1)
    print(f"{'network':<12}{'export (s)':>12}{'step (µs)':>12}{'by hand (µs)':>14}{'ratio':>8}")
    for widths, ours, theirs, cases in NETWORKS:
        model = nn.MLP(widths[0], widths[1:], activation=ours, seed=0)
        x = torch.randn(cases, widths[0], dtype=torch.float64)
        began = time.perf_counter()
        exported = nn.to_torch(model, x[0])
        building = time.perf_counter() - began
        timers = timer(exported, x), timer(by_hand(widths, theirs), x)
        # By turns, and the best of each, so that other load on the machine favours neither.
        rounds = [[seconds() for seconds in timers] for _ in range(30)]
        step, hand = (1e6 * min(times) for times in zip(*rounds, strict=True))
        name = "-".join(map(str, widths))
        print(f"{name:<12}{building:>12.2f}{step:>12.0f}{hand:>14.0f}{step / hand:>8.2f}")


if __name__ == "__main__":
    main()
