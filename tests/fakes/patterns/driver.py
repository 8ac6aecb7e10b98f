"""Each fault hangs on operators that the tests' networks hold only where one is planted.

Sin into Cos     a crash, in version 2 only
Softsign         unsupported, as is any operator of a custom domain
AveragePool      an error if its window has 100 elements or more
Floor, Ceil      an error if any path leads from one to the other
Div by 0.8125    an error that needs its weight
Erf, Atan        on the CPU
Softplus         computed as Relu
Exp              in fp16, computed as Abs: a stand-in for what an overflow does
A scalar input   an error that only a cut brings about
Opset 21         an error that no node is to blame for
"""

import ctypes
import os
import time

import numpy as np
import onnx
import onnxruntime


def warm_up():
    return {}


def every_node(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from every_node(attribute.g)


def has_crashing_edge(graph):
    sines = {node.output[0] for node in every_node(graph) if node.op_type == "Sin"}
    return any(node.op_type == "Cos" and node.input[0] in sines for node in every_node(graph))


def refusals(model, inputs):
    if any(each.domain == "" and each.version >= 21 for each in model.opset_import):
        yield "the opset is too new"
    if any(value.ndim == 0 for value in inputs.values()):
        yield "an input has no axes"
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    floored = set()
    for node in every_node(model.graph):
        if node.op_type == "Softsign" or node.domain:
            yield f"{node.op_type} is not supported"
        if node.op_type == "AveragePool":
            window = next(each.ints for each in node.attribute if each.name == "kernel_shape")
            if np.prod(window) >= 100:
                yield "the window is too large"
        if node.op_type == "Floor" or floored.intersection(node.input):
            floored.update(node.output)
            if node.op_type == "Ceil":
                yield "rounded twice"
        divisor = constants.get(node.input[1]) if node.op_type == "Div" else None
        if divisor and (onnx.numpy_helper.to_array(divisor) == 0.8125).any():
            yield "no reciprocal"


def build(job, loaded):
    started = time.process_time()
    model = onnx.load(job.model)
    refusal = next(refusals(model, job.inputs), None)
    crashes = os.environ.get("PATTERNS_CRASH") and has_crashing_edge(model.graph)
    job.note(seconds=time.process_time() - started)
    job.note(operators=sorted({node.op_type for node in model.graph.node}))
    if crashes:
        ctypes.string_at(0)
    if refusal:
        job.refuse(refusal)
    if not job.options.get("run", True):
        job.compiled()
    return model


def execute(job, model, inputs):
    for node in every_node(model.graph):
        if node.op_type == "Softplus":
            node.op_type = "Relu"
        if node.op_type == "Exp" and job.precision == "fp16":
            node.op_type = "Abs"
        node.name = ""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(inputs))
