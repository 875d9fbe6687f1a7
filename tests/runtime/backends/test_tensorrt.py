"""The backend, its cache and `cckd build` on a fake board; the builder and the CUDA calls on the real libraries."""

import ctypes
import gc
import logging
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper

from cckd.profiles import Profile
from cckd.runtime import CckdError, Classifier, UnavailableError
from cckd.runtime.backends import open_backend
from cckd.runtime.backends.onnxruntime import open_session
from cckd.runtime.backends.tensorrt import cuda
from cckd.runtime.backends.tensorrt.cache import cache_folder
from cckd.runtime.cli import main
from cckd.runtime.engines import build
from tests.fixtures import COLOURS, colour_graph, colour_pixels, write_bundle
from tests.runtime.backends.fake_tensorrt import VERSIONS, install
from tests.runtime.backends.rtx import build_with_rtx

PRECISIONS = ("fp32", "fp16", "int8")
every_version = pytest.mark.parametrize("version", VERSIONS)


def conv_graph(precision="fp32", source=TensorProto.UINT8, batch="batch", zero_point=0):
    """One convolution over the whole image, so that each logit depends on where every pixel is."""
    weights = np.random.default_rng(0).normal(0, 0.001, (4, 3, 16, 16)).astype(np.float32)
    half = precision == "fp16"
    constants = {"weights": weights.astype(np.float16) if half else weights}
    nodes = [helper.make_node("Cast", ["image"], ["real"], to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)]
    operands = ["real", "weights"]
    if precision == "int8":
        constants |= {"real_scale": np.float32(2), "weights_scale": np.float32(3e-5), "zero": np.int8(zero_point)}
        for name in operands:
            grid = [f"{name}_scale", "zero"]
            nodes.append(helper.make_node("QuantizeLinear", [name, *grid], [f"{name}_q"], f"quantize_{name}"))
            nodes.append(helper.make_node("DequantizeLinear", [f"{name}_q", *grid], [f"{name}_dq"]))
        operands = [f"{name}_dq" for name in operands]
    nodes += [
        helper.make_node("Conv", operands, ["map"], "stem"),
        helper.make_node("Flatten", ["map"], ["flat"]),
        helper.make_node("Cast", ["flat"], ["logits"], to=TensorProto.FLOAT),
    ]
    graph = helper.make_graph(
        nodes,
        "conv",
        [helper.make_tensor_value_info("image", source, [batch, 3, 16, 16])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 4])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def unknown_operator():
    graph = conv_graph()
    graph.graph.node[1].op_type = "Mystery"
    return graph


def images(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 16, 16, 3), dtype=np.uint8)


def reference(pixels, precision="fp32"):
    session = open_session(conv_graph(precision).SerializeToString(), 1)
    return pytest.approx(session.run(None, {"image": pixels.transpose(0, 3, 1, 2).copy()})[0], abs=1e-4)


@pytest.fixture
def version():
    return "10.3.0"


@pytest.fixture
def board(monkeypatch, version, tmp_path, caplog):
    caplog.set_level(logging.INFO, "cckd")
    return install(monkeypatch, version, tmp_path)


@pytest.fixture
def graph_file(tmp_path):
    def write(graph):
        onnx.save(graph, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def load(board, graph_file):
    def open_model(precision="fp32", graph=None, **settings):
        profile = Profile(name="board", variants=["tensorrt/fp16"], **settings)
        return open_backend("tensorrt", graph_file(graph or conv_graph(precision)), precision, profile)

    return open_model


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "bundle", {f"tensorrt/{name}": colour_graph() for name in PRECISIONS})


class TestRunning:
    @every_version
    @pytest.mark.parametrize("precision", PRECISIONS)
    def test_logits_match_the_graph_at_every_batch_size(self, load, version, precision):
        with load(precision) as model:
            assert model.info == (version, "Orin (sm_87, 16 SMs)", precision)
            for count in (1, 3, 8, 19, 1):
                assert model.run(images(count, count)) == reference(images(count, count), precision)

    def test_a_float_input_gets_the_same_pixels(self, load):
        assert load(graph=conv_graph(source=TensorProto.FLOAT)).run(images(3)) == reference(images(3))

    def test_a_fixed_batch_scores_each_image_once(self, load):
        assert load(graph=conv_graph(batch=4)).run(images(10)) == reference(images(10))

    def test_a_large_batch_is_split_with_no_new_memory(self, load, board):
        model = load()
        model.run(images(19))
        assert board.batches == [8, 8, 3]
        assert board.allocations == 4

    def test_results_outlive_later_calls_and_the_model(self, load):
        with load() as model:
            first = model.run(images(2))
            model.run(images(2, seed=1))
        assert first == reference(images(2))

    def test_another_thread_can_run_it(self, load):
        with load() as model, ThreadPoolExecutor(1) as pool:
            assert pool.submit(model.run, images(2)).result() == reference(images(2))

    def test_a_classifier_labels_many_images_with_one_engine(self, board, bundle):
        scenes = [colour_pixels(index % 3, index) for index in range(75)]
        with Classifier(bundle, "tensorrt", "fp16", threads=2, profile="cpu") as classifier:
            assert [result.label for result in classifier.predict(scenes)] == COLOURS * 25
            assert len(board.streams) == 1

    def test_closing_frees_everything_and_ends_its_use(self, load, board):
        model = load()
        model.close()
        model.close()
        assert board.pinned == board.device == board.streams == {}
        with pytest.raises(CckdError, match="closed"):
            model.run(images(1))

    def test_a_model_that_is_dropped_frees_its_memory(self, load, board):
        load()
        gc.collect()
        assert board.pinned == board.device == board.streams == {}

    def test_running_out_of_memory_leaks_nothing(self, load, board):
        board.free_bytes = 100
        with pytest.raises(CckdError, match=r"cudaMalloc.*out of memory"):
            load()
        assert board.pinned == board.device == board.streams == {}

    def test_a_failed_launch_gives_no_stale_logits(self, load, board):
        model = load()
        model.run(images(1))
        board.runs_engines = False
        with pytest.raises(CckdError, match="failed to launch"):
            model.run(images(1))

    def test_an_interrupted_run_leaves_no_work_that_uses_its_buffers(self, load, board, monkeypatch):
        def interrupt(*_):
            raise KeyboardInterrupt

        model = load()
        monkeypatch.setattr(cuda.Cuda, "download", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.run(images(1))
        assert not any(board.streams.values())


class TestBuilding:
    @every_version
    @pytest.mark.parametrize("precision", PRECISIONS)
    def test_only_the_variants_precision_is_allowed_and_never_tf32(self, load, board, version, precision):
        load(precision)
        (built,) = board.builds
        assert built.strong != version.startswith("8.")
        assert built.flags == (set() if built.strong or precision == "fp32" else {precision.upper()})

    def test_the_engine_is_tuned_for_one_image_within_the_profiles_workspace(self, load, board):
        load(workspace_mb=256)
        assert (board.builds[0].batches, board.builds[0].workspace) == ([1, 1, 8], 256 * 1024 * 1024)

    @every_version
    def test_a_parser_error_names_the_file_and_the_node(self, load):
        with pytest.raises(CckdError, match=r"(?s)model\.onnx.*node 1.*stem"):
            load(graph=unknown_operator())

    def test_a_dynamic_image_size_is_refused(self, load):
        with pytest.raises(CckdError, match="fixed size"):
            load(graph=colour_graph(size="side"))

    def test_a_failed_build_gives_the_reason_and_caches_nothing(self, load, board):
        board.least_workspace = 2 << 20
        with pytest.raises(CckdError, match=r"(?s)workspace_mb = 1\..*No tactic fits"):
            load(workspace_mb=1)
        assert not cache_folder().exists()


class TestDla:
    @pytest.mark.parametrize("version", ["8.5.2.2", "8.6.2.3", "10.3.0", "10.7.0.23", "11.4.1.7"])
    def test_fp16_runs_on_the_profiles_core(self, load, board):
        model = load("fp16", dla_core=1)
        assert model.run(images(3)) == reference(images(3), "fp16")
        assert board.builds[0].dla_core == 1
        assert model.info.provider == "DLA 1, falling back to Orin (sm_87, 16 SMs)"

    @pytest.mark.parametrize("version", ["10.8.0.43", "10.16.0.72", "11.0.0.1", "11.4.0.9"])
    def test_a_version_without_it_is_an_error(self, load, version):
        with pytest.raises(UnavailableError, match=f"{version} cannot use the DLA.*dla_core"):
            load("fp16", dla_core=0)

    def test_a_board_without_that_core_is_an_error(self, load, board):
        board.dla_cores = 0
        with pytest.raises(UnavailableError, match="core 0, and this machine has 0"):
            load("fp16", dla_core=0)

    @pytest.mark.parametrize("version", ["10.3.0", "10.13.3.9"])
    @pytest.mark.parametrize("precision", ["fp32", "int8"])
    def test_other_precisions_use_the_gpu(self, load, board, precision):
        assert load(precision, dla_core=0).info.provider.startswith("Orin")
        assert board.builds[0].dla_core is None


class TestCache:
    def test_only_the_first_use_builds_and_it_says_so(self, load, board, caplog):
        load()
        assert load().run(images(2)) == reference(images(2))
        assert len(board.builds) == caplog.text.count("takes minutes") == 1

    def test_new_weights_in_the_same_file_get_a_new_engine(self, load):
        red = colour_pixels(0, 0, 16)[None]
        assert load(graph=colour_graph()).run(red).argmax() == 0
        assert load(graph=colour_graph(np.eye(3)[::-1])).run(red).argmax() == 2

    @pytest.mark.parametrize("change", [{"workspace_mb": 64}, {"dla_core": 0}])
    def test_other_settings_get_their_own_engine(self, load, board, change):
        for settings in ({}, change, {}, change):
            load("fp16", **settings)
        assert len(board.builds) == 2

    @pytest.mark.parametrize(
        "damage",
        [lambda data: data[:-100], lambda data: data[:10], lambda data: b"", lambda data: data[:-1] + b"\xff"],
        ids=["truncated", "truncated header", "empty", "changed"],
    )
    def test_damaged_files_are_rebuilt(self, load, board, caplog, damage):
        load()
        for path in cache_folder().iterdir():
            path.write_bytes(damage(path.read_bytes()))
        assert load().run(images(2)) == reference(images(2))
        assert "is damaged" in caplog.text
        load()
        assert [built.timed_before for built in board.builds] == [0, 0]

    def test_an_engine_that_tensorrt_refuses_is_rebuilt_once(self, load, board):
        load()
        board.loads_engines = False
        with pytest.raises(CckdError, match="platform tag"):
            load()
        assert len(board.builds) == 2

    def test_an_upgrade_rebuilds_and_names_both_versions(self, load, monkeypatch, tmp_path, caplog):
        load()
        upgraded = install(monkeypatch, "11.4.1.7", tmp_path)
        assert load().run(images(2)) == reference(images(2))
        assert len(upgraded.builds) == 1
        (warning,) = (record.message for record in caplog.records if record.levelno == logging.WARNING)
        assert all(part in warning for part in ("built for TensorRT 10.3.0", "with TensorRT 11.4.1.7", "cckd build"))

    def test_graphs_share_timings_but_gpus_of_one_name_do_not(self, load, board):
        load("fp32")
        load("fp16")
        board.multiprocessors = 8
        load("fp16")
        assert [built.timed_before for built in board.builds] == [0, 1, 0]

    def test_an_engine_copied_from_another_board_is_an_error_until_rebuilt(self, board, bundle, monkeypatch, tmp_path):
        (theirs,) = build(bundle, "fp16")
        install(monkeypatch, "8.5.2.2", tmp_path).name = "Xavier"
        (ours,) = build(bundle, "fp16")
        shutil.copy(theirs.path, ours.path)
        with pytest.raises(CckdError, match=r"built for TensorRT 10\.3\.0 on Orin.*8\.5\.2\.2 on Xavier.*cckd build"):
            Classifier(bundle, "tensorrt", "fp16")
        assert build(bundle, "fp16")[0].built
        assert Classifier(bundle, "tensorrt", "fp16").predict(colour_pixels(1, 0))[0].label == "green"

    def test_an_unwritable_cache_stops_a_build_but_not_a_prediction(self, board, bundle, tmp_path, caplog):
        (tmp_path / "cache").write_text("A file in the folder's place.")
        assert Classifier(bundle).predict(colour_pixels(1, 0))[0].label == "green"
        assert "Set CCKD_CACHE" in caplog.text
        with pytest.raises(CckdError, match="Set CCKD_CACHE"):
            build(bundle)

    def test_the_folder_follows_the_environment(self, monkeypatch, tmp_path):
        monkeypatch.setenv("CCKD_CACHE", "")
        monkeypatch.setenv("XDG_CACHE_HOME", "")
        for variable, inside in (("HOME", ".cache/cckd"), ("XDG_CACHE_HOME", "cckd"), ("CCKD_CACHE", "")):
            monkeypatch.setenv(variable, str(tmp_path / variable))
            assert cache_folder() == tmp_path / variable / inside / "tensorrt"


class TestCommand:
    def test_it_builds_every_variant_for_later_use_and_leaves_the_bundle_alone(self, board, bundle):
        before = sorted(bundle.rglob("*"))
        result = CliRunner().invoke(main, ["build", str(bundle)])
        assert result.exit_code == 0
        assert [line.split()[:2] for line in result.stdout.splitlines()[2:]] == [[p, "built"] for p in PRECISIONS]
        assert board.device == {}
        Classifier(bundle, "tensorrt", "int8")
        assert len(board.builds) == 3
        assert sorted(bundle.rglob("*")) == before

    def test_only_force_builds_again_and_it_times_anew(self, board, bundle):
        command = ["build", str(bundle), "--precision", "fp16"]
        outputs = [CliRunner().invoke(main, command + extra).stdout for extra in ([], [], ["--force"])]
        assert [output.splitlines()[2].split()[1] for output in outputs] == ["built", "cached", "built"]
        assert [built.timed_before for built in board.builds] == [0, 0]

    def test_a_damaged_graph_is_found_before_any_build(self, board, bundle):
        (bundle / "tensorrt.int8.onnx").write_bytes(b"")
        result = CliRunner().invoke(main, ["build", str(bundle)])
        assert (result.exit_code, result.stdout, board.builds) == (2, "", [])
        assert "tensorrt.int8.onnx is damaged" in result.stderr

    def test_a_bundle_without_tensorrt_graphs_is_an_error(self, tmp_path):
        with pytest.raises(CckdError, match="no tensorrt variant"):
            build(write_bundle(tmp_path))


class TestUnavailable:
    def test_missing_tensorrt_gives_the_fix_for_a_jetson(self, load, monkeypatch):
        monkeypatch.setitem(sys.modules, "tensorrt", None)
        with pytest.raises(UnavailableError, match=r"Cannot import tensorrt.*To fix that: .*(install|Jetson)"):
            load()

    @pytest.mark.parametrize("version", ["8.2.1.9"])
    def test_an_old_tensorrt_is_named(self, load):
        with pytest.raises(UnavailableError, match=r"8\.2\.1\.9.*8\.5 or later"):
            load()

    def test_missing_cuda_gives_the_fix(self, load, monkeypatch, tmp_path):
        monkeypatch.setattr(cuda, "load_library", lambda name: ctypes.CDLL(tmp_path / "absent.so"))
        with pytest.raises(UnavailableError, match=r"libcudart.*nvidia-jetpack"):
            load()

    def test_no_gpu_is_an_error_even_with_a_cached_engine(self, load, board):
        load()
        board.gpus = 0
        with pytest.raises(UnavailableError, match="no GPU"):
            load()


class TestRealLibraries:
    @pytest.mark.parametrize("source", [TensorProto.UINT8, TensorProto.FLOAT], ids=["uint8", "float32"])
    @pytest.mark.parametrize("precision", PRECISIONS)
    def test_the_builder_makes_an_engine(self, graph_file, precision, source):
        plan = build_with_rtx(graph_file(conv_graph(precision, source)), precision)
        # Loading an engine takes a GPU, but its header can be seen to carry the builder's version.
        assert bytes(map(int, sys.modules["tensorrt_rtx"].__version__.split(".")[:3])) in plan[:64]

    def test_an_unknown_operator_is_named(self, graph_file):
        with pytest.raises(CckdError, match=r"node 1 'stem' \(Mystery\)"):
            build_with_rtx(graph_file(unknown_operator()), "fp32")

    def test_asymmetric_quantization_is_refused_by_node(self, graph_file):
        with pytest.raises(CckdError, match="quantize_real"):
            build_with_rtx(graph_file(conv_graph("int8", zero_point=3)), "int8")

    def test_the_cuda_runtime_has_every_call_and_finds_a_gpu_or_says_why_not(self):
        try:
            outcome = cuda.open_cuda().describe()
        except UnavailableError as error:
            outcome = str(error)
        if "Cannot load" in outcome:
            pytest.skip("No CUDA runtime is installed.")
        assert " SMs)" in outcome or "cudaGetDeviceCount failed with CUDA error" in outcome
