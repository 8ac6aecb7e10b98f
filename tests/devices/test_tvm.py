"""TVM's artifacts, really run: over ssh, under qemu and on PoCL."""

import json
import os
import shutil

import numpy as np
import pytest

from opmatrix.graphs.builder import Graph, finish
from opmatrix.graphs.storage.files import save_sample
from support.needs import require
from support.unruly import results_in

TVM = ("-t", "tvm@latest")
MODELS = {
    "layers": lambda g: g.Softmax(g.Conv(g.input(1, 3, 8, 8), g.weight(4, 3, 3, 3))),
    "types": lambda g: [g.ArgMax(x := g.input(3, 5)), g.Greater(x, g.input()), g.Shape(x)],
    # TVM resizes odd sides wrongly, wherever it runs.
    "wrong": lambda g: g.Resize(g.input(1, 2, 5, 7), scales=[1, 1, 1.5, 1.5], mode="linear"),
}


def write_models(folder, *names):
    for name in names:
        g = Graph(13)
        save_sample(finish(g, MODELS[name](g)), folder / f"{name}.onnx")


def statuses(folder):
    return {name: (each["status"], each["signature"]) for name, each in results_in(folder).items()}


def test_over_ssh_the_host_target_gives_the_verdicts_that_it_gives_here(opmatrix, sshd, tmp_path):
    write_models(tmp_path / "m", *MODELS)
    opmatrix("run", "m", *TVM, "-n", 1, "--out", "here")
    opmatrix("run", "m", *TVM, "-n", 1, "--device", sshd.address, "--out", "there", env=sshd.env)
    assert statuses(tmp_path / "there") == statuses(tmp_path / "here")
    assert [statuses(tmp_path / "there")[name][0] for name in MODELS] == [
        "pass",
        "pass",
        "mismatch",
    ]
    assert results_in(tmp_path / "there")["layers"]["costs"]["milliseconds"] > 0


@pytest.mark.parametrize(("target", "emulator"), [("rk3399", "qemu"), ("mali", "PoCL")])
def test_an_emulator_has_the_values_compared_and_says_what_it_is(
    opmatrix, tmp_path, target, emulator
):
    require(shutil.which("qemu-aarch64"), "qemu-user, a cross compiler and PoCL are needed")
    write_models(tmp_path / "m", "layers", "wrong")
    on_emulator = (*TVM, "--target", target, "--device", "emulator")
    opmatrix("run", "m", *on_emulator, "-n", 1, "--out", "out")
    right, wrong = map(results_in(tmp_path / "out").get, ("layers", "wrong"))
    assert (right["status"], right["depth"], wrong["status"]) == ("pass", "emulated", "mismatch")
    assert emulator in right["ran_on"]["emulator"]
    assert "milliseconds" not in right["costs"]
    packed = opmatrix("bundle", "m/wrong.onnx", *on_emulator, "--no-reduce", "-o", "report.zip")
    assert "Reproduced from the unpacked zip" in packed.stdout, packed.stdout + packed.stderr


def test_an_emulator_that_fails_is_no_fault_of_tvm(opmatrix, tmp_path):
    require(real := shutil.which("qemu-aarch64"), "qemu-user is needed")
    write_models(tmp_path, "layers")
    (tmp_path / "qemu-aarch64").write_text(
        f'#!/bin/sh\ncase "$*" in *model.so) touch running; kill -SEGV $$ ;; esac\n'
        f'exec {real} "$@"\n'
    )
    (tmp_path / "qemu-aarch64").chmod(0o755)
    flags = (*TVM, "--target", "rk3399", "--device", "emulator", "--json")
    done = opmatrix(
        "check", "layers.onnx", *flags, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    )
    assert [each["status"] for each in json.loads(done.stdout)["results"]] == [
        "pass",
        "harness-error",
    ]
    assert done.returncode == 3


def test_a_build_for_another_processor_is_not_run(opmatrix):
    done = opmatrix("toolchains", "doctor", *TVM, "--target", "rk3399", "--device", "local")
    assert "rk3399 is built for aarch64, and local is x86_64; try --device emulator" in done.stdout


def test_each_set_of_inputs_is_run_on_the_device(opmatrix, tmp_path):
    write_models(tmp_path, "layers")
    (tmp_path / "data").mkdir()
    for number in range(3):
        np.savez(
            tmp_path / f"data/{number}.npz",
            x0=np.random.default_rng(number).random((1, 3, 8, 8), "f4"),
        )
    done = opmatrix("check", "layers.onnx", *TVM, "--inputs", "data", "--device", "local", "--json")
    result = json.loads(done.stdout)["results"][-1]
    assert (result["device"], result["status"], result["input_sets"]) == ("local", "pass", 3)
