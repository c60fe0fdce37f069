"""Measure this library beside its peers: python benchmarks/run.py [ROW ...]

The first run installs the peers into .venv-benchmarks. Each contestant has a process of its own.
Their results are checked to be equal, then they are timed by turns, and the median is reported.
Dr.Jit needs LLVM 19. If it does not find the shared library, set DRJIT_LIBLLVM_PATH to it.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
HOME = HERE.parent / ".venv-benchmarks"
CONTESTANTS = HERE / "contestants"
PEERS = ["jax", "drjit", "casadi", "autograd", "torch==2.13.0"]
PACKAGES = [*PEERS, "numpy", "scipy", "llvmlite", "matplotlib", "graphviz", "tqdm"]

KARPATHY, JAX, TORCH, CASADI = "micrograd 0.1.0", "JAX", "PyTorch", "CasADi"
# Dr.Jit runs twice: with shortcuts in the maths, as JAX may, and with the steps that ours takes.
DRJIT, DRJIT_LITERAL = "Dr.Jit", "Dr.Jit step for step"
EAGER = "ours, eager"
MODULES = {
    EAGER: "ourselves",
    JAX: "with_jax",
    TORCH: "with_torch",
    CASADI: "with_casadi",
    DRJIT: "with_drjit",
    DRJIT_LITERAL: "with_drjit",
    "autograd": "with_autograd",
}


class Row(NamedTuple):
    title: str
    function: str
    peers: list[str]
    target: float


PROGRAMS = {
    "kepler": Row("`kepler`, a million orbits", "program", [JAX, DRJIT, DRJIT_LITERAL], 1.5),
    "barrier": Row("`barrier`, 100,000 paths", "program", [JAX, DRJIT, DRJIT_LITERAL], 2),
    "kalman": Row("`kalman`, 100,000 readings", "program", [JAX], 3),
    "counts": Row("`counts`, 50,000 cases", "program", [JAX], 2),
    "epidemic": Row("`epidemic`, adaptive steps", "program", [JAX], 5),
    "predators": Row("`predators`, a million steps", "program", [JAX], 2),
    "cluster": Row("`cluster`, 216 atoms", "program", [JAX], 2),
    "american_put": Row("`american_put`, 500 levels", "program", [JAX], 1),
}
COMPILE_TARGETS = dict.fromkeys(PROGRAMS, 0.5) | {"process": 2, "bundle": 2}  # seconds

ROWS = {
    "demo": Row("Two-moons demo, one step", "demo", [KARPATHY], 40),
    "by_hand": Row("The same with `*`, `+` and `sum`", "demo", [KARPATHY], 15),
    "tiny": Row("A ten-node graph", "tiny", [KARPATHY], 2.5),
    "tiny_all": Row("The same with `-`, `/` and `**` too", "tiny", [KARPATHY], 2.5),
    "closures": Row("100 nodes with hand-written closures", "closures", [KARPATHY], 1.2),
    "memory": Row("Memory per node", "memory", [KARPATHY], 3),
    "grad": Row("`grad` of 30 ops, not compiled", "gradient", ["autograd"], 10),
    "gradient": Row("Value and gradient of 30 ops", "gradient", [JAX, TORCH, CASADI], 2.5),
    "gradient_plain": Row("The same, CasADi's ordinary call", "plain_gradient", [CASADI], 5),
    "fit_6_2_1": Row("`fit` step: 6-2-1, 64 cases", "fit", [JAX, TORCH, CASADI], 6),
    "fit_2_16_16_1": Row("`fit` step: 2-16-16-1, 100 cases", "fit", [JAX, TORCH], 3),
    "fit_64_64_10": Row("`fit` step: 64-64-10, batch 32", "fit", [JAX, TORCH], 2.5),
    "fit_784_128_10": Row("`fit` step: 784-128-10, batch 64", "fit", [JAX, TORCH], 2),
    "ode": Row("Gradient through 10,000 Euler steps", "ode", [JAX, CASADI], 2),
    "ode_build": Row("Building that gradient", "ode", [CASADI], 20),
    "curve": Row("Jacobian over 100,000 points", "curve", [JAX, TORCH, CASADI, DRJIT], 1.25),
    "transformer_1": Row("Transformer step, batch 1", "transformer", [JAX], 3),
    "transformer_32": Row("Transformer step, batch 32", "transformer", [JAX], 3),
    "moons": Row("New process to trained two-moons model", "moons", [JAX, TORCH], 5),
    "step_moons": Row("A step by hand: two moons", "job", [EAGER], 200),
    "step_language": Row("A step by hand: a recurrent network", "job", [EAGER], 50),
    "gpt": Row("A GPT by hand, 1,000 steps, with compiling", "gpt", [EAGER], 10),
    "process": Row("`process`: a Gaussian one, at 100 points", "job", [JAX], 1),
    "bundle": Row("`bundle`: a sparse Jacobian, 3,000 × 960", "job", [CASADI], 2),
    **PROGRAMS,
}


def install():
    python = HOME / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = [python, "-m", "pip", "install", "--quiet"]
    installed, wanted = HOME / "installed.txt", "\n".join(PACKAGES)
    if not python.exists():
        venv.create(HOME, with_pip=True)
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([*pip, *PACKAGES], check=True)
        installed.write_text(wanted)
    if not (HOME / "karpathy").exists():
        # It has the same name as this library, so it gets a folder of its own.
        subprocess.run([*pip, "--target", HOME / "karpathy", "micrograd==0.1.0"], check=True)
    return python


def environment(who):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENBLAS_", "PYTHON"))}
    return kept | {"PYTHONPATH": str(HOME / "karpathy" if who == KARPATHY else HERE.parent)}


def require_llvm(python):
    """Stop now if Dr.Jit cannot run, rather than minutes into the table. Its module says why."""
    if subprocess.run([python, CONTESTANTS / "with_drjit.py"], env=environment(DRJIT)).returncode:
        sys.exit(1)


class Contestant:
    def __init__(self, python, who, name, scratch):
        row = ROWS[name]
        module = "eager" if KARPATHY in row.peers else MODULES.get(who, "ours")
        function = "literal_program" if who == DRJIT_LITERAL else row.function
        self.command = [python, CONTESTANTS / "worker.py", module, function, name]
        self.options = {
            "env": environment(who),
            "cwd": scratch,
            "text": True,
            "stdout": subprocess.PIPE,
        }
        self.whole_process = name == "moons"
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, **self.options)
        self.numbers = json.loads(self.process.stdout.readline())

    def measure(self):
        time.sleep(0.05)  # the last contestant's idle threads may still be spinning
        if self.whole_process:
            began = time.perf_counter()
            subprocess.run(self.command, stdin=subprocess.DEVNULL, check=True, **self.options)
            return time.perf_counter() - began
        print(file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def contest(python, name, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        field = {who: Contestant(python, who, name, scratch) for who in ["ours", *ROWS[name].peers]}
        for who, contestant in field.items():
            pairs = zip(field["ours"].numbers, contestant.numbers, strict=True)
            if not all(math.isclose(a, b, rel_tol=1e-9) for a, b in pairs):
                sys.exit(f"{name}: {who} gives {contestant.numbers}, ours {field['ours'].numbers}")
        repeats = 1 if name == "gpt" else repeats  # which takes a minute eagerly
        rounds = [[contestant.measure() for contestant in field.values()] for _ in range(repeats)]
        for contestant in field.values():
            contestant.process.communicate()
    return dict(zip(field, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def import_time(python, repeats):
    code = "import time; t = time.perf_counter(); import micrograd; print(time.perf_counter() - t)"
    runs = [
        subprocess.check_output([python, "-c", code], env=environment("ours"))
        for _ in range(repeats + 1)
    ]
    return statistics.median(map(float, runs[1:]))


def compile_time(python, name, repeats):
    """Each measurement has a new process, because one that has compiled a program remembers it."""
    command = [python, CONTESTANTS / "worker.py", "ours", "compile_time", name]
    options = {"env": environment("ours"), "stdin": subprocess.DEVNULL}
    runs = [subprocess.check_output(command, **options) for _ in range(repeats)]
    return statistics.median(json.loads(run)[0] for run in runs)


def amount(x, name=""):
    if name == "memory":
        return f"{x:.0f} B"
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if x >= pair[0])
    return f"{x / (scale or 1e-6):.3g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--programs", action="store_true", help="the eight rows of programs.py")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this file")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    chosen = [*options.rows, *(PROGRAMS if options.programs else [])]
    names = list(dict.fromkeys(chosen or ROWS))
    python, bars = install(), []
    if any(DRJIT in ROWS[name].peers for name in names):
        require_llvm(python)
    print("| Task | Ours | Peers | Ratio | Target |\n|---|---|---|---|---|")
    for name in names:
        row, times = ROWS[name], contest(python, name, options.repeats)
        ours = times.pop("ours")
        best = min(times, key=times.get)
        ratio, peers = (
            times[best] / ours,
            ", ".join(f"{who} {amount(t, name)}" for who, t in times.items()),
        )
        verdict = "" if ratio >= row.target else ", missed"
        cells = [row.title, amount(ours, name), peers, f"{ratio:.1f}×", f"{row.target}×{verdict}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        bars.append((row.title.replace("`", ""), best, ratio, row.target))
    for name in filter(COMPILE_TARGETS.__contains__, names):
        seconds = compile_time(python, name, options.repeats)
        target = amount(most := COMPILE_TARGETS[name]) + ("" if seconds <= most else ", missed")
        print(f"| Compiling `{name}` | {amount(seconds)} | | | {target} |", flush=True)
    if not chosen:
        print(
            f"| `import micrograd` | {amount(import_time(python, options.repeats))} | | | 30 ms |"
        )
    if options.chart:
        subprocess.run([python, HERE / "chart.py", options.chart, json.dumps(bars)], check=True)


if __name__ == "__main__":
    main()
