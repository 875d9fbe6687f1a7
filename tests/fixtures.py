"""Small data sets and bundles that need no training."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from cckd.runtime.files import sha256_file, write_json
from cckd.runtime.manifest import FORMAT, MANIFEST_NAME, Choice, Manifest, Variant
from cckd.runtime.preprocess import Preprocess

COLOURS = ["red", "green", "blue"]


def colour_pixels(channel, seed, size=32):
    """Noise in which one channel is the brightest."""
    pixels = np.random.default_rng([channel, seed]).integers(0, 120, (size, size, 3), dtype=np.uint8)
    pixels[..., channel] += 100
    return pixels


def write_colours(folder, per_class=10, classes=COLOURS, size=32):
    """Write class folders of PNG files. The n-th class is brightest in the n-th channel."""
    for channel, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for seed in range(per_class):
            Image.fromarray(colour_pixels(channel, seed, size)).save(folder / name / f"{seed:03}.png")
    return folder


def colour_graph(weights=None, size=16, batch="batch"):
    """An ONNX model whose logits are the channel means times `weights`; the identity labels colours correctly."""
    weights = np.asarray(np.eye(3) if weights is None else weights, np.float32) / 20
    nodes = [
        helper.make_node("Cast", ["image"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [batch, 3, size, size])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, weights.shape[1]])],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write_bundle(folder, graphs=None, classes=COLOURS, size=16, **fields):
    """Write a bundle from {"backend/precision": ONNX model}. `fields` maps those names to more Variant fields."""
    graphs = graphs or {"onnxruntime/fp32": colour_graph(size=size), "onnxruntime/int8": colour_graph(size=size)}
    folder.mkdir(parents=True, exist_ok=True)
    variants = []
    for name, graph in graphs.items():
        backend, precision = name.split("/")
        path = folder / f"{backend}.{precision}.onnx"
        onnx.save(graph, path)
        files = {"file": path.name, "sha256": {path.name: sha256_file(path)}, "bytes": path.stat().st_size}
        variants.append(Variant(backend=backend, precision=precision, **files, **fields.get(name, {})))
    manifest = Manifest(
        format=FORMAT,
        arch="colours",
        classes=list(classes),
        preprocess=Preprocess.rgb(size),
        variants=variants,
        default=Choice(variants[0].backend, variants[0].precision),
        budget=0.5,
        timed_on="cpu",
        source_sha256="0" * 64,
        tools={},
        scene_size=size,
    )
    write_json(folder / MANIFEST_NAME, manifest)
    return folder
