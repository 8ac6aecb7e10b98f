"""Writes out the toolkit's calls that build a model in the way that `fix` found."""

from typing import Any

from .driver_hybrid import precise_type

_PLAIN = "rknn.build({arguments})"
_HYBRID = """rknn.hybrid_quantization_step1(dataset={dataset!r})
layers = {tensors!r}
with open({settings!r}) as file:
    text = file.read()
# The toolkit may have added a suffix to a tensor's name.
own = [name.strip("'") for name in re.findall(r"^    (\\S.*):$", text, re.MULTILINE)]
wanted = re.compile("(" + "|".join(map(re.escape, layers)) + r")([_-]\\d*[a-z][a-z\\d]*)*")
kept = filter(wanted.fullmatch, own)
with open({settings!r}, "w") as file:
    file.write("custom_quantize_layers: " + json.dumps(dict.fromkeys(kept, {precise!r})))
    file.write(text[text.index("\\nquantize_parameters") :])
rknn = RKNN()
rknn.hybrid_quantization_step2({files})"""
_SCRIPT = """{imports}import numpy as np
from rknn.api import RKNN

rknn = RKNN()
rknn.config({config})
rknn.load_onnx({model!r})
{build}
rknn.export_rknn({artifact!r})

# On the host simulator. Give `init_runtime` a target for a board.
rknn.init_runtime()
inputs = dict(np.load({inputs!r}))
results = rknn.inference(list(inputs.values()), data_format=["nchw"] * len(inputs))
outputs = dict(zip({output_names!r}, results))
"""


def build_calls(
    *,
    model: str,
    inputs: str,
    output_names: list[str],
    target: str,
    options: dict[str, Any],
    dataset: str | None,
) -> str:
    stem, config = model.removesuffix(".onnx"), {"target_platform": target, **options}
    tensors = config.pop("float16_tensors", None)
    own: dict[str, Any] = {
        key: config.pop(key) for key in ("auto_hybrid", "rknn_batch_size") if key in config
    }
    # The data beside the script is the model's own input, which needs no normalizing.
    config = {key: value for key, value in config.items() if not key.endswith("_values")}
    calibration = {"dataset": dataset} if dataset else {}
    arguments: dict[str, Any] = {"do_quantization": bool(dataset), **calibration, **own}
    build = _PLAIN.format(arguments=_keywords(arguments))
    if tensors and dataset:
        files = [f"{stem}.{suffix}" for suffix in ("model", "data", "quantization.cfg")]
        listed = ", ".join(map(repr, files))
        build = _HYBRID.format(
            dataset=dataset,
            tensors=tensors,
            settings=files[2],
            files=listed,
            precise=precise_type(target),
        )
    return _SCRIPT.format(
        imports="import json\nimport re\n\n" * bool(tensors and dataset),
        config=_keywords(config),
        model=model,
        build=build,
        artifact=f"{stem}.rknn",
        inputs=inputs,
        output_names=output_names,
    )


def _keywords(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in values.items())
