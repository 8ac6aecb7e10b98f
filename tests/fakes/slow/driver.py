"""Gives zeros. With any option it gives the right outputs of RIGHT_SETS inputs, and then hangs."""

import os
import time

import onnxruntime

EMULATED = True


def build(job, loaded):
    job.sets_left = int(os.environ["RIGHT_SETS"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(job.model, options)


def execute(job, session, inputs):
    outputs = session.run(None, inputs)
    if not job.vendor_options:
        return [0 * each for each in outputs]
    job.sets_left -= 1
    time.sleep(600 * (job.sets_left < 0))
    return outputs
