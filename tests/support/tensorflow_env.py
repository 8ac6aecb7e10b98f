"""Real TensorFlow, in the release that Vitis AI 3.5 has."""

from uv import find_uv_bin

from support.old_python import built_once

# AMD's quantizer imports the second.
REQUIREMENTS = ["tensorflow-cpu==2.12.1", "dm-tree==0.1.8"]


def tensorflow_python():
    uv = find_uv_bin()
    return built_once(
        "-".join(REQUIREMENTS).replace("==", "-"),
        lambda at: [
            # The newest Python that this TensorFlow has wheels for.
            [uv, "venv", "--python", "3.11", at],
            [uv, "pip", "install", "--compile-bytecode", "--python", at, *REQUIREMENTS],
        ],
    )
