"""The 1986 experiments, the digits, and `python -m nn`. Rates always use the seeds 0 to N-1."""

import os
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from micrograd.nn.__main__ import main
from micrograd.nn._paper import EXPERIMENTS, experiment, kinship
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold

import micrograd
from micrograd import nn

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(micrograd.__file__).parent.parent)}
PNG = b"\x89PNG"


def trained(name, seeds):
    runs = [EXPERIMENTS[name](seed) for seed in seeds]
    for run in runs:
        run.train()
    return runs


@pytest.mark.long
def test_symmetry_is_solved_by_mirrored_weights():
    runs = trained("symmetry", range(20))
    assert max(len(run.costs) for run in runs) <= 5000
    solved = [run for run in runs if run.solved()]
    assert len(solved) >= 8
    for run in solved:
        accepted = [x for x in run.inputs if run.model(x) > 0.5]
        assert len(accepted) == 8 and all(x == x[::-1] for x in accepted)
        for weights in np.array(run.hidden_weights()):
            assert weights == pytest.approx(-weights[::-1], abs=0.05 * abs(weights).max())


@pytest.mark.parametrize(("name", "sweeps"), [("xor", 558), ("encoder", 1000)])
@pytest.mark.long
def test_the_problems_of_the_pdp_chapter_are_nearly_always_solved(name, sweeps):
    def succeeded(run):
        errors = np.ravel(nn.predict(run.model, run.inputs)) - np.ravel(run.targets)
        return abs(errors).max() < 0.1 and len(run.costs) <= sweeps

    assert sum(map(succeeded, trained(name, range(20)))) >= 19


def test_the_trees_give_112_facts_in_104_questions():
    questions = kinship.questions()
    assert sorted(map(len, questions.values())) == [1] * 96 + [2] * 8
    assert questions["Colin", "aunt"] == {"Jennifer", "Margaret"}
    assert questions["Charles", "niece"] == {"Charlotte"}
    assert questions["Sophia", "uncle"] == {"Emilio", "Tomaso"}
    assert questions["Angela", "father"] == {"Pierro"}
    assert ("Margaret", "brother") not in questions


@pytest.mark.long
def test_family_trees_are_learned_and_some_unseen_questions_answered():
    runs = trained("family", range(10))
    for run in runs:
        assert len(run.inputs) == 100 and not any(x in run.inputs for x in run.unseen[0])
    assert sum(run.solved() for run in runs) >= 4
    assert statistics.mean(run.unseen_right() for run in runs) >= 1.3


@pytest.mark.long
def test_the_literal_family_recipe_does_not_learn_as_the_docs_say():
    for run in trained("family-literal", range(3)):
        assert run.count_right(run.inputs, run.targets) < 10


@pytest.mark.parametrize("seed", range(5))
def test_a_tied_gradient_is_the_sum_of_three_different_ones(seed):
    run = EXPERIMENTS["recurrent"](seed)
    assert run.tied == pytest.approx(np.sum(run.untied, axis=0), rel=0, abs=1e-15)
    assert len(set(map(tuple, run.untied))) == 3 and np.all(run.untied)


@pytest.mark.parametrize("name", ["symmetry", "xor", "encoder", "family"])
def test_a_seed_gives_the_same_run_with_and_without_the_compiler(name, monkeypatch):
    paths, costs, fit = [], [], nn.fit

    def noting_fit(*args, **options):
        history = fit(*args, **options)
        paths.append(history.compiled)
        return history

    monkeypatch.setattr(nn, "fit", noting_fit)
    for reason in (experiment.why_not_compiled(), "no llvmlite"):
        monkeypatch.setattr(experiment, "why_not_compiled", lambda reason=reason: reason)
        run = EXPERIMENTS[name](0)
        run.train(25)  # past the change of settings in `family`
        costs.append(run.costs)
    assert paths == [True, False]
    assert costs[0] == pytest.approx(costs[1], rel=1e-9)


def test_digits_reach_97_percent_over_five_held_out_fifths():
    pixels, labels = load_digits(return_X_y=True)
    X, scores = pixels / 16, []
    for seed, (train, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(X)):
        model = nn.MLP(64, [64, 10], activation=micrograd.tanh, seed=seed)
        adam = nn.Adam(model.parameters(), lr=0.01)
        options = {"loss": nn.cross_entropy, "optimizer": adam, "epochs": 30, "batch_size": 32}
        assert nn.fit(model, X[train], labels[train], seed=seed, **options).compiled
        scores.append(np.mean(np.argmax(nn.predict(model, X[test]), axis=1) == labels[test]))
    assert np.mean(scores) >= 0.97


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder, and give what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*args):
        assert main(list(args)) == 0
        return capsys.readouterr().out

    return command


def test_the_main_job(tmp_path):
    run = subprocess.run(
        [sys.executable, "-m", "nn"], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert run.returncode == 0 and "Traceback" not in run.stderr
    costs = [float(cost) for cost in re.findall(r"cost +([\d.]+)", run.stdout)]
    assert len(costs) > 5 and costs[-1] < costs[0] / 3
    for words in ("Seed 1, picked", "Solved: 64/64", "All 17 gradients agree"):
        assert words in run.stdout
    plot, graph = map(Path, re.findall(r"Wrote (.+)", run.stdout))
    assert {plot, graph} == set(tmp_path.resolve().iterdir())
    assert plot.read_bytes().startswith(PNG)
    assert ElementTree.parse(graph).getroot().tag.endswith("svg")


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name != "symmetry"])
@pytest.mark.long
def test_each_experiment_reports_and_draws(name, command, tmp_path):
    said = command(name, "--out", "new/folder")
    assert re.search(r"the paper|PDP chapter", said, re.IGNORECASE)
    assert ("run family" in said) == name.startswith("family")  # each points at the other
    assert "picked" not in said and said.isascii()  # any console can show it
    assert (tmp_path / "new" / "folder" / f"nn-{name}.png").read_bytes().startswith(PNG)


@pytest.mark.long
def test_a_failed_seed_says_so_and_so_does_a_replaced_file(command, tmp_path):
    (tmp_path / "nn-symmetry.png").write_text("older")
    said = command("--seed", "0")
    assert "Not solved: 56/64" in said and "This seed failed" in said and "picked" not in said
    assert f"Replaced {tmp_path.resolve() / 'nn-symmetry.png'}" in said


def test_runs_counts_from_seed_0_and_draws_nothing(command, tmp_path):
    said = command("--runs", "3", "--sweeps", "1000")
    assert re.findall(r"seed (\d)", said) == ["0", "1", "2"]
    assert f"Success in {said.count('Solved')} of 3 runs" in said
    assert re.findall(r"seed (\d)", command("recurrent", "--runs", "2", "--seed", "7")) == [
        "7",
        "8",
    ]
    assert "of 4 on average" in command("family", "--runs", "1", "--sweeps", "1")
    assert not list(tmp_path.iterdir())


def test_help_lists_every_experiment(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("--help")
    assert {*EXPERIMENTS, "--seed", "--runs", "--out"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["parity"], "invalid choice"),
        (["--runs", "0"], "from 1 up"),
        (["--seed", "-1"], "from 0 up"),
        (["--seed", "1.5"], "whole number"),
        (["recurrent", "--sweeps", "5"], "trains nothing"),
        (["--out", __file__], "is a file"),
    ],
)
def test_bad_arguments_are_named(args, message, command, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(*args)
    assert message in capsys.readouterr().err


def test_a_figure_that_cannot_be_written_is_one_line(command, tmp_path):
    (tmp_path / "nn-recurrent.png").mkdir()
    with pytest.raises(SystemExit, match=r"Cannot write .*nn-recurrent\.png.*--out"):
        command("recurrent")


@pytest.mark.long
def test_the_base_install_trains_and_says_what_it_could_not_draw(tmp_path):
    code = """
import runpy, sys
sys.modules.update(dict.fromkeys(["numpy", "llvmlite", "matplotlib", "pygraphviz", "hypothesis"]))
runpy.run_module("nn", run_name="__main__")
"""
    no_dot = {**ENVIRONMENT, "PATH": ""}
    said = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=no_dot, text=True
    )
    assert "plain Python" in said and "Solved: 64/64" in said
    last = said.splitlines()[-1]
    assert "nn-symmetry.png or nn-symmetry-graph.svg" in last and 'pip install ".[all]"' in last
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and pipes")
@pytest.mark.parametrize("ctrl_c", [True, False], ids=["ctrl-c", "closed pipe"])
def test_stopping_a_long_run_leaves_no_traceback(ctrl_c, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "nn", "xor", "--runs", "10000"],
        cwd=tmp_path,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # Tests that run in the background of a shell inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if "seed 0" in line)
        if ctrl_c:
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        ending = process.wait(timeout=120), process.stderr.read().strip()
    assert ending == ((130, "Interrupted.") if ctrl_c else (1, ""))
