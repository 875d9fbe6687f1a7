"""Options that several commands share."""

import click

backend = click.option("--backend", metavar="NAME", help="onnxruntime, openvino, tflite or tensorrt.")
precision = click.option("--precision", metavar="NAME", help="fp32, fp16 or int8.")
threads = click.option("--threads", type=click.IntRange(min=1), help="Cores to use.  [default: the profile's, or all]")
profile = click.option("--profile", metavar="NAME|FILE", help="The board's profile.  [default: detected]")
