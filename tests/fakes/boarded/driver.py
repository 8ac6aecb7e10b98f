"""Compiles a model of elementwise nodes to a list of steps. Its simulator is onnxruntime."""

import json

EMULATED = True


def warm_up():
    import onnx  # noqa: F401
    import onnxruntime  # noqa: F401

    return {}


def build(job, loaded):
    import onnx

    graph = onnx.load(job.model).graph
    steps = [(node.op_type, node.input[0], node.output[0]) for node in graph.node]
    with open("model.steps", "w") as file:
        json.dump({"inputs": list(job.inputs), "steps": steps, "outputs": job.output_names}, file)
    job.artifact("model.steps")


def execute(job, built, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(job.model, options).run(None, inputs)
