"""Time `cckd predict` and `Classifier` beside a default ONNX Runtime script, the bare runtime and the machine's limit.

python scripts/benchmark_predict.py RUN FOLDER [--repeats 1,10]
"""

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
from peers import Peers, interleaved_ms, run_process

from cckd.export.quiet import quiet
from cckd.runtime import Classifier
from cckd.runtime.machine import core_count
from cckd.runtime.preprocess import load_image
from cckd.runtime.table import number, table
from cckd.runtime.walk import walk_images

DEFAULT_SCRIPT = """
import json, pathlib, sys
import onnxruntime
from PIL import Image
from torchvision import transforms as T
model, size, *folders = sys.argv[1:]
normalise = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
prepare = T.Compose([T.Resize((int(size),) * 2), T.ToTensor(), normalise])
session = onnxruntime.InferenceSession(model)
for path in (path for folder in folders for path in pathlib.Path(folder).rglob("*.*")):
    logits = session.run(None, {"input": prepare(Image.open(path).convert("RGB"))[None].numpy()})[0]
    print(json.dumps({"path": str(path), "label": int(logits.argmax())}))
"""
# For each runtime, the least that opens `path` and defines `call`, which runs the array `image`.
BARE = {
    "onnxruntime": """
import onnxruntime
session = onnxruntime.InferenceSession(path)
feed = {"image": image.transpose(0, 3, 1, 2).copy()}
call = lambda: session.run(None, feed)
""",
    "openvino": """
import openvino
model = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
call = lambda: model(image)
""",
    "tflite": """
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(path, num_threads=threads)
model.allocate_tensors()
source, result = model.get_input_details()[0]["index"], model.get_output_details()[0]["index"]
signed = image.view("int8")
call = lambda: (model.set_tensor(source, signed), model.invoke(), model.get_tensor(result))
""",
}


@click.command(help=__doc__)
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default="1,10", help="How many times over to give the folder.")
def main(run: Path, folder: Path, repeats: str) -> None:
    click.echo(throughput(run, folder, [int(each) for each in repeats.split(",")]))
    click.echo()
    click.echo(overheads(run, next(walk_images(folder))))


def limit_per_s(classifier: Classifier, paths: list[str]) -> float:
    """Return the rate at which the cores could decode and infer, all busy at once, with no other work at all."""
    preprocess, cores = classifier.bundle.manifest.preprocess, core_count()
    image = load_image(paths[0], preprocess)[None]
    models = [classifier.bundle.open(classifier.variant, classifier.profile, threads=1) for _ in range(cores)]
    start = time.perf_counter()
    for path in paths:
        load_image(path, preprocess)
    decoding_s = (time.perf_counter() - start) / cores
    with ThreadPoolExecutor(cores) as pool:
        start = time.perf_counter()
        list(pool.map(lambda model: [model.run(image) for _ in range(len(paths) // cores)], models))
    return len(paths) / (decoding_s + time.perf_counter() - start)


def throughput(run: Path, folder: Path, repeats: list[int]) -> str:
    classifier, paths, rows = Classifier(run), list(walk_images(folder)), []
    with tempfile.TemporaryDirectory() as scratch:
        with quiet():
            model = Peers(run, Path(scratch)).onnx_file("int8")
        ours: list[str | Path] = [Path(sys.executable).with_name("cckd"), "predict", run]
        theirs: list[str | Path] = [
            sys.executable,
            "-c",
            DEFAULT_SCRIPT,
            model,
            str(classifier.bundle.manifest.preprocess.size),
        ]
        for count in repeats:
            files, folders = count * len(paths), count * [folder]
            turns = [(run_process(ours + folders), limit_per_s(classifier, paths[:2000])) for _ in range(3)]
            rate, peak = files / statistics.median(each[0][0] for each in turns), max(each[0][1] for each in turns)
            limit, script = statistics.median(each[1] for each in turns), files / run_process(theirs + folders)[0]
            figures = [number(each, 0) for each in (files, rate, script, limit, 100 * rate / limit, peak)]
            rows.append([*figures, number(rate / script, 1)])
    headers = ("Files", "cckd /s", "Script /s", "Limit /s", "Of limit %", "Peak MiB", "Speed-up")
    return f"{classifier.variant.name}, start-up included\n{table(headers, rows, ())}"


def overheads(run: Path, path: str) -> str:
    rows = []
    for backend, source in BARE.items():
        with quiet(), Classifier(run, backend, "int8") as classifier:
            image = load_image(path, classifier.bundle.manifest.preprocess)
            file = os.fspath(classifier.bundle.folder / classifier.variant.file)
            blank = f"import numpy; image = numpy.zeros({image[None].shape}, 'uint8')"
            bare = f"{blank}; path, threads = {file!r}, {core_count()}{source}call()"
            opened = f"Classifier({os.fspath(run)!r}, {backend!r}, 'int8')"
            wrapped = f"{blank}; from cckd.runtime import Classifier; {opened}.predict(image)"
            names: dict[str, Any] = {}
            exec(bare, names)
            call = interleaved_ms({"bare": names["call"], "cckd": partial(classifier.predict, image)})
            starts = [[run_process([sys.executable, "-c", code])[0] for code in (bare, wrapped)] for _ in range(7)]
        start = [1000 * statistics.median(column) for column in zip(*starts, strict=True)]
        rows.append(
            [
                *(classifier.variant.name, number(call["bare"], 3), number(100 * (call["cckd"] / call["bare"] - 1), 1)),
                *(number(start[0], 0), number(start[1] / start[0])),
            ]
        )
    return table(("Variant", "Bare ms", "Classifier adds %", "Bare start ms", "Classifier's start x"), rows)


if __name__ == "__main__":
    main()
