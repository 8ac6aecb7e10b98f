"""Runs onnxruntime with every result rounded to fp16, and one rounded to steps of a half."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def build(job, loaded):
    model = onnx.load(job.model)
    graph, coarse = model.graph, job.vendor_options.get("coarse")
    if job.vendor_options.get("fused") and coarse in job.output_names:
        coarse = None
    graph.initializer.append(numpy_helper.from_array(np.float32(0.5), "step"))
    nodes = []
    for node in graph.node:
        name, node.output[0] = node.output[0], f"{node.output[0]}/exact"
        if name == coarse:
            steps = [("Div", ["step"], {}), ("Round", [], {}), ("Mul", ["step"], {})]
        else:
            steps = [("Cast", [], {"to": to}) for to in (TensorProto.FLOAT16, TensorProto.FLOAT)]
        nodes.append(node)
        for number, (operator, more, attributes) in enumerate(steps, 1):
            output = name if number == len(steps) else f"{name}/{number}"
            nodes.append(
                helper.make_node(operator, [*nodes[-1].output, *more], [output], **attributes)
            )
    graph.CopyFrom(helper.make_graph(nodes, "lossy", graph.input, graph.output, graph.initializer))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def execute(job, session, inputs):
    return session.run(None, inputs)
