"""Each fault is of a kind that one rewrite is for, but for Atan and Gather.

AveragePool      an error if its window has 1,600 elements or more
ConvTranspose    a crash if it has pads
Pow              on the CPU
Resize           cubic is computed as linear
Opset 18 and up  an error that no node is to blame for
Softmax          an error from opset 13
Atan             an error
Gather           an error if its indices are fed
If               an error
Exp              a crash or wrong numbers, as SIZES_EXP says
"""

import ctypes
import math
import os

import onnx
import onnxruntime


def warm_up():
    return {}


def compile_node(job, node, opset, constants):
    given = {each.name: each for each in node.attribute}
    exp = os.environ.get("SIZES_EXP") if node.op_type == "Exp" else None
    if node.op_type == "AveragePool" and math.prod(given["kernel_shape"].ints) >= 1600:
        job.refuse("the window is too large")
    if node.op_type in ("Atan", "If") or (node.op_type == "Softmax" and opset >= 13):
        job.refuse(f"no kernel for {node.op_type}")
    if node.op_type == "Gather" and node.input[1] not in constants:
        job.refuse("the indices must be constant")
    if exp == "crash" or (node.op_type == "ConvTranspose" and "pads" in given):
        ctypes.string_at(0)
    if exp == "wrong":
        node.op_type = "Sigmoid"
    if node.op_type == "Resize":
        given["mode"].s = b"linear"


def build(job, loaded):
    model = onnx.load(job.model)
    opset = model.opset_import[0].version
    if opset >= 18:
        job.refuse("the opset is too new")
    for node in model.graph.node:
        compile_node(job, node, opset, {each.name for each in model.graph.initializer})
    return model


def execute(job, model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(inputs))
