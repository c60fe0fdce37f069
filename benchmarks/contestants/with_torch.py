"""PyTorch in float64, eager. `torch.compile` still returns to Python at every step."""

import torch
import torch.nn.functional as F
import workloads as w
from worker import per_call

torch.set_default_dtype(torch.float64)


def gradient(_):
    point = [torch.tensor(x, requires_grad=True) for x in w.POINT]

    def run():
        value = w.expression(torch, *point)
        return value.detach(), *torch.autograd.grad(value, point)

    return run(), per_call(run, 500)


def _epoch(net, X, Y, layers):
    layers = [[torch.tensor(a, requires_grad=True) for a in layer] for layer in layers]
    weights = [p for layer in layers for p in layer]
    optimizer = torch.optim.SGD(weights, lr=net.lr, momentum=net.momentum, fused=True)
    activation = getattr(torch, net.activation)
    batches = list(
        zip(torch.tensor(X).split(net.batch), torch.tensor(Y).split(net.batch), strict=True)
    )

    def step(x, y):
        for matrix, biases in layers[:-1]:
            x = activation(torch.addmm(biases, x, matrix))
        x = torch.addmm(layers[-1][1], x, layers[-1][0])
        if net.loss == "cross_entropy":
            loss = F.cross_entropy(x, y)
        elif net.loss == "hinge":
            loss = F.relu(1 - y * x[:, 0]).mean()
        else:
            loss = 0.5 * F.mse_loss(activation(x[:, 0]), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return lambda: sum(step(x, y) for x, y in batches) / len(batches)


def fit(row):
    net = w.NETS[row]
    epoch, steps = _epoch(net, *w.net_data(net)), net.cases // net.batch
    whole = per_call(epoch, 500 // steps)
    return [epoch() for _ in range(w.CHECKED_EPOCHS)][-1:], lambda: whole() / steps


def curve(_):
    point, xs = torch.tensor(w.CURVE_POINT), torch.tensor(w.CURVE_XS)
    jacobian = torch.func.jacfwd(lambda p: w.curve(torch, p, xs))
    return jacobian(point).abs().sum(0), per_call(lambda: jacobian(point), 10)


def moons(_):
    epoch = _epoch(w.NETS["fit_2_16_16_1"]._replace(lr=w.MOONS_LR), *w.moons_data())
    return [[epoch() for _ in range(w.MOONS_STEPS)][w.CHECKED_EPOCHS - 1]], None
