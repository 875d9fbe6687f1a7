"""Stand-ins for a GPU: a `tensorrt` module with part of one version's documented API, and an asynchronous CUDA runtime.

The CUDA functions are called through real C function pointers. Copies and inference wait in their stream until it is
synchronised, and ONNX Runtime does the arithmetic.
"""

import ctypes
import importlib.machinery
import json
import sys
import threading
from enum import Enum, IntEnum
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from cckd.runtime.backends.onnxruntime import open_session
from cckd.runtime.backends.tensorrt import cuda

#: The releases of JetPack 5.1, 6.0, 6.2, 7.0 and 7.2.2. The fake takes any other 8.x, 10.x or 11.x too.
VERSIONS = ("8.5.2.2", "8.6.2.3", "10.3.0", "10.13.3.9", "11.4.1.7")

_INVALID_VALUE, _OUT_OF_MEMORY = 1, 2
_INT, _POINTER, _SIZE = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t
_INT_OUT, _POINTER_OUT = ctypes.POINTER(_INT), ctypes.POINTER(_POINTER)


def install(monkeypatch, version, tmp_path):
    """Make this process look like a board with that TensorRT, with its cache in `tmp_path`. Returns the `Board`."""
    board = Board()
    monkeypatch.setitem(sys.modules, "tensorrt", _tensorrt(version, board))
    monkeypatch.setattr(cuda, "load_library", lambda name: _cudart(board))
    monkeypatch.setenv("CCKD_CACHE", str(tmp_path / "cache"))
    return board


class Board:
    """The state of the hardware. Tests set the first group of attributes, and read the second."""

    def __init__(self):
        self.gpus, self.name, self.multiprocessors, self.dla_cores = 1, "Orin", 16, 2
        self.free_bytes = 1 << 30
        self.least_workspace = 0
        self.loads_engines = self.runs_engines = True

        self.builds, self.batches = [], []
        self.pinned, self.device, self.streams = {}, {}, {}
        self.allocations = 0
        self.thread = threading.local()

    def allocate(self, pool, size):
        memory = np.full(size, 0xFF, np.uint8)  # Read as float32, memory that was never written is NaN.
        # As on a desktop GPU, the host cannot use a device address.
        address = memory.ctypes.data if pool is self.pinned else (self.allocations + 1) << 48
        pool[address] = memory
        self.allocations += 1
        return address


def _cudart(board):
    library = SimpleNamespace()

    def export(*arguments, result=_INT):
        def add(function):
            address = ctypes.CFUNCTYPE(result, *arguments)(function)
            # Like a symbol of a shared library, it knows nothing of its own signature.
            symbol = ctypes.cast(address, ctypes.CFUNCTYPE(_INT))
            symbol.argtypes = None
            setattr(library, function.__name__, symbol)

        return add

    reasons = {status: ctypes.create_string_buffer(text) for status, text in ((1, b"invalid"), (2, b"out of memory"))}

    @export(_INT, result=_POINTER)
    def cudaGetErrorString(status):
        return ctypes.addressof(reasons[status])

    @export(_INT_OUT)
    def cudaGetDeviceCount(count):
        count[0] = board.gpus
        return 0

    @export(_INT_OUT)
    def cudaGetDevice(device):
        device[0] = 0
        return 0

    @export(_INT)
    def cudaSetDevice(device):
        board.thread.device = device
        return 0

    @export(_POINTER, _INT)
    def cudaGetDeviceProperties(properties, device):
        ctypes.memmove(properties, board.name.encode().ljust(256, b"\0") + b"\xff" * 776, 1032)
        return 0

    @export(_INT_OUT, _INT, _INT)
    def cudaDeviceGetAttribute(value, attribute, device):
        value[0] = {16: board.multiprocessors, 75: 8, 76: 7}[attribute]
        return 0

    @export(_POINTER_OUT, _SIZE)
    def cudaMalloc(address, size):
        if size > board.free_bytes:
            return _OUT_OF_MEMORY
        address[0] = board.allocate(board.device, size)
        return 0

    @export(_POINTER_OUT, _SIZE, ctypes.c_uint)
    def cudaHostAlloc(address, size, flags):
        address[0] = board.allocate(board.pinned, size)
        return 0

    @export(_POINTER)
    def cudaFree(address):
        return _INVALID_VALUE if board.device.pop(address, None) is None else 0

    @export(_POINTER)
    def cudaFreeHost(address):
        return _INVALID_VALUE if board.pinned.pop(address, None) is None else 0

    @export(_POINTER_OUT)
    def cudaStreamCreate(stream):
        stream[0] = max(board.streams, default=1 << 40) + 1
        board.streams[stream[0]] = []
        return 0

    @export(_POINTER)
    def cudaStreamDestroy(stream):
        return _INVALID_VALUE if board.streams.pop(stream, None) is None else 0

    @export(_POINTER, _POINTER, _SIZE, _INT, _POINTER)
    def cudaMemcpyAsync(destination, source, size, kind, stream):
        into, out_of = {1: (board.device, board.pinned), 2: (board.pinned, board.device)}[kind]
        if stream not in board.streams or size > min(len(into.get(destination, ())), len(out_of.get(source, ()))):
            return _INVALID_VALUE
        board.streams[stream].append(lambda: np.copyto(into[destination][:size], out_of[source][:size]))
        return 0

    @export(_POINTER)
    def cudaStreamSynchronize(stream):
        queue = board.streams[stream]
        while queue:
            queue.pop(0)()
        return 0

    return library


def _tensorrt(version, board):
    release = tuple(int(part) for part in version.split(".")[:2])
    major = release[0]
    BuilderFlag = Enum("BuilderFlag", ["TF32", "GPU_FALLBACK", *(["FP16", "INT8"] if major < 11 else [])])
    NetworkDefinitionCreationFlag = IntEnum(
        "NetworkDefinitionCreationFlag",
        {
            8: {"EXPLICIT_BATCH": 0, "EXPLICIT_PRECISION": 1},
            10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
            11: {"STRONGLY_TYPED": 0},
        }[major],
    )
    DataType = Enum("DataType", {"FLOAT": "float32", "HALF": "float16", "INT32": "int32", "UINT8": "uint8"})
    DeviceType = Enum("DeviceType", ["GPU", "DLA"])
    MemoryPoolType = Enum("MemoryPoolType", ["WORKSPACE"])
    TensorIOMode = Enum("TensorIOMode", ["NONE", "INPUT", "OUTPUT"])

    def target():
        return [version, board.name, board.multiprocessors]

    def refuse(logger, message):
        logger.log(ILogger.Severity.ERROR, message)

    def tensor(value):
        kind = value.type.tensor_type
        dtype = DataType(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name)
        return SimpleNamespace(name=value.name, dtype=dtype, shape=tuple(dim.dim_value or -1 for dim in kind.shape.dim))

    class ILogger:
        Severity = Enum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO", "VERBOSE"])

    class Network:
        def __init__(self, flags):
            self._kinds = {kind.name for kind in NetworkDefinitionCreationFlag if flags >> kind & 1}
            self._model = None

        @property
        def num_inputs(self):
            return len(self._model.graph.input)

        def get_input(self, index):
            return tensor(self._model.graph.input[index])

    class OnnxParser:
        def __init__(self, network, logger):
            self._network, self._logger, self._errors = network, logger, []

        def parse(self, model):
            assert major > 8 or "EXPLICIT_BATCH" in self._network._kinds, "The parser needs an explicit batch."
            self._network._model = onnx.load_from_string(model)
            for index, node in enumerate(self._network._model.graph.node):
                if not onnx.defs.has(node.op_type):
                    refuse(self._logger, f'name: "{node.name}"')
                    facts = {"node": index, "desc": "Plugin not found"}
                    if major > 8:
                        facts |= {"node_name": node.name, "node_operator": node.op_type}
                    self._errors.append(SimpleNamespace(**{key: lambda v=v: v for key, v in facts.items()}))
            return not self._errors

        @property
        def num_errors(self):
            return len(self._errors)

        def get_error(self, index):
            return self._errors[index]

    class OptimizationProfile:
        def set_shape(self, input, min, opt, max):
            self._batches = [shape[0] for shape in (min, opt, max)]

    class TimingCache:
        def __init__(self, content):
            self._state = json.loads(content) if content else {"target": target(), "builds": 0}

        def serialize(self):
            return memoryview(json.dumps(self._state).encode())

    class BuilderConfig:
        __slots__ = ("DLA_core", "_batches", "_cache", "_flags", "_workspace", "default_device_type")

        def __init__(self):
            self.default_device_type, self.DLA_core = DeviceType.GPU, -1
            self._flags, self._workspace, self._batches, self._cache = {"TF32"}, None, None, None

        def set_flag(self, flag):
            self._flags.add(flag.name)

        def clear_flag(self, flag):
            self._flags.discard(flag.name)

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = pool_size

        def add_optimization_profile(self, profile):
            self._batches = profile._batches
            return 0

        def create_timing_cache(self, serialized_timing_cache):
            return TimingCache(serialized_timing_cache)

        def set_timing_cache(self, cache, ignore_mismatch):
            if ignore_mismatch or cache._state["target"] == target():
                self._cache = cache
            return self._cache is cache

    class Builder:
        def __init__(self, logger):
            self._logger = logger

        def create_network(self, flags=0):
            return Network(flags)

        def create_builder_config(self):
            return BuilderConfig()

        def create_optimization_profile(self):
            return OptimizationProfile()

        def build_serialized_network(self, network, config):
            flags, batch = config._flags, network.get_input(0).shape[0]
            strong = major > 10 or "STRONGLY_TYPED" in network._kinds
            on_dla = config.default_device_type is DeviceType.DLA
            quantized = any(node.op_type == "QuantizeLinear" for node in network._model.graph.node)
            batches = config._batches or [batch] * 3
            faults = {
                "A strongly typed network takes no precision flag.": strong and flags & {"FP16", "INT8"},
                "Q/DQ layers need the INT8 flag.": quantized and not strong and "INT8" not in flags,
                "A dynamic input needs an optimization profile.": batches[0] < 0,
                "The DLA takes no dynamic shapes.": on_dla and len(set(batches)) > 1,
                "The DLA needs weak typing and the FP16 flag.": on_dla and major < 11 and "FP16" not in flags,
                "A layer cannot run on the DLA.": on_dla and "GPU_FALLBACK" not in flags,
                "No tactic fits in the workspace.": config._workspace < board.least_workspace,
            }
            for message, found in faults.items():
                if found:
                    return refuse(self._logger, message)
            header = {"target": target(), "batches": batches, "dla_core": config.DLA_core if on_dla else None}
            earlier = config._cache._state["builds"]
            config._cache._state["builds"] += 1
            board.builds.append(
                SimpleNamespace(**header, flags=flags, strong=strong, workspace=config._workspace, timed_before=earlier)
            )
            return memoryview(json.dumps(header).encode() + b"\n" + network._model.SerializeToString())

    class Runtime:
        __slots__ = ("DLA_core", "_logger")

        def __init__(self, logger):
            self._logger, self.DLA_core = logger, 0

        @property
        def num_DLA_cores(self):
            return board.dla_cores

        def deserialize_cuda_engine(self, serialized_engine):
            line, _, model = bytes(serialized_engine).partition(b"\n")
            header = json.loads(line)
            assert header["target"] == target(), "An engine of another version or GPU reached TensorRT."
            assert header["dla_core"] in (None, self.DLA_core), "The runtime was left on another DLA core."
            if not board.loads_engines:
                return refuse(self._logger, "The plan's platform tag does not match.")
            return Engine(model, header["batches"], self._logger)

    class Engine:
        num_io_tensors = 2

        def __init__(self, model, batches, logger):
            graph = onnx.load_from_string(model).graph
            self._input, self._output = tensor(graph.input[0]), tensor(graph.output[0])
            # The order of the tensors is not promised.
            self._tensors = {each.name: each for each in (self._output, self._input)}
            self._session, self._batches, self._logger = open_session(model, 1), batches, logger

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_mode(self, name):
            return TensorIOMode.INPUT if name == self._input.name else TensorIOMode.OUTPUT

        def get_tensor_shape(self, name):
            return self._tensors[name].shape

        def get_tensor_dtype(self, name):
            return self._tensors[name].dtype

        def create_execution_context(self):
            return Context(self)

    class Context:
        def __init__(self, engine):
            self._engine, self._batch, self._addresses = engine, engine._input.shape[0], {}

        def set_input_shape(self, name, shape):
            source, (least, _, most) = self._engine._input, self._engine._batches
            if name != source.name or tuple(shape[1:]) != source.shape[1:] or not least <= shape[0] <= most:
                return False
            self._batch = shape[0]
            return True

        def get_tensor_shape(self, name):
            return (self._batch, *self._engine.get_tensor_shape(name)[1:])

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return True

        def execute_async_v3(self, stream_handle):
            assert hasattr(board.thread, "device"), "This thread has no current GPU."
            engine = self._engine
            if not board.runs_engines:
                refuse(engine._logger, "A kernel failed to launch.")
                return False
            source, result = self._view(engine._input), self._view(engine._output)
            board.batches.append(self._batch)
            board.streams[stream_handle].append(
                lambda: np.copyto(result, engine._session.run(None, {engine._input.name: source})[0])
            )
            return True

        def _view(self, of):
            return np.ndarray(self.get_tensor_shape(of.name), of.dtype.value, board.device[self._addresses[of.name]])

    module = ModuleType("tensorrt")
    module.__spec__ = importlib.machinery.ModuleSpec("tensorrt", None)
    module.__version__ = version
    public = [ILogger, Builder, OnnxParser, Runtime, BuilderFlag, NetworkDefinitionCreationFlag]
    public += [DataType, DeviceType, MemoryPoolType, *([TensorIOMode] if release >= (8, 5) else [])]
    vars(module).update({each.__name__: each for each in public})
    return module
