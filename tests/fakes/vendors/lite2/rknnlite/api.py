"""rknn-toolkit-lite2 as its source and its users' logs show it. Every model is a Relu."""

import ctypes
import os
import platform

import numpy as np

platform.machine = lambda: "aarch64"


class RKNNLite:
    def load_rknn(self, path):
        with open(path, "rb") as file:
            return 0 if file.read(4) == b"RKNN" else -1

    def init_runtime(self, target=None, device_id=None, async_mode=False, core_mask=0):
        if failure := os.environ.get("LITE_FAILURE"):
            for line in (failure, "rknn_init, load model failed!"):  # Buffered, as C's is.
                ctypes.CDLL(None).puts(f"E RKNN: [14:34:00.922] {line}".encode())
            return -1
        print("I RKNN: [14:09:40.197] RKNN Model Information, version: 6, toolkit version: 2.5.0")
        return 0

    def get_sdk_version(self):
        return "====\nRKNN VERSION:\n  API: 2.3.0 (c949ad889d@2024-11-07)\n  DRV: 0.9.8\n====\n"

    def inference(self, inputs, data_type=None, data_format=None):
        assert data_format is None
        return [np.maximum(inputs[0], 0).transpose(0, 3, 1, 2).astype("float32")]

    def release(self):
        pass
