"""Writes NNSmith's graphs and their inputs, at its default settings, for `fuzz.py` to try.

usage: nnsmith_graphs.py FOLDER SEED COUNT
Run it with a Python that has nnsmith 0.1.0, z3-solver 4.13, torch 2.4 and onnx 1.16.
Ten minutes of a hunt take more than 2,000 graphs.
"""

import contextlib
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model
from nnsmith.narrow_spec import auto_opset

folder, seed, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
folder.mkdir(parents=True, exist_ok=True)
warnings.simplefilter("ignore")
torch.set_num_threads(1)
kind = Model.init("onnx", backend_target="cpu")
kind.add_seed_setter()
operators = auto_opset(kind, None, vulops=False)
for number in range(count):
    with contextlib.suppress(Exception):  # It can't export some of its own graphs.
        graph = model_gen(
            opset=operators,
            method="symbolic-cinit",
            seed=random.Random(f"{seed} {number}").getrandbits(32),
            max_elem_per_tensor=65536,
            max_nodes=5,
            timeout_ms=10000,
        )
        model = kind.from_gir(graph.make_concrete())
        model.refine_weights()
        inputs, exported = model.make_oracle().input, model.native_model
        np.savez(
            folder / f"{number:05}.npz", **{v.name: inputs[v.name] for v in exported.graph.input}
        )
        onnx.save(exported, folder / f"{number:05}.onnx")
