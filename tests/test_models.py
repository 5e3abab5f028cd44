import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from scipy import ndimage
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from geosam3d.core.errors import ModelError
from geosam3d.io.cache import KeyedCache
from geosam3d.models import DepthAnything, Runtime, Sam2, Siglip, resolve_device, tokens
from geosam3d.models.checkpoint import Weights
from geosam3d.models.runtime.quantisation import QuantisedLinear
from geosam3d.models.sam2.decoder import Decoder
from geosam3d.models.tokens import load_tokenizer
from geosam3d.objects import names
from geosam3d.objects.outliner import model_key
from geosam3d.synthetic.demo import OBJECT_IDS, cameras, render
from tests.tiny_depth_model import write_tiny_depth_model
from tools.plain_models import PlainSam2, PlainSiglip

GPU = resolve_device("auto")
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO has no wheel for this machine")
RUNTIMES = [
    pytest.param(Runtime("cpu", openvino=True), id="openvino", marks=needs_openvino),
    pytest.param(Runtime("cpu", openvino=True, exact=True), id="openvino-float32", marks=needs_openvino),
    pytest.param(Runtime("cpu", exact=True), id="torch-float32"),
    pytest.param(Runtime(GPU), id="gpu", marks=pytest.mark.skipif(GPU == "cpu", reason="no GPU")),
]
# Clicks on the chair and the mug; then a box round the mug, and a click on the table that excludes the book.
PROMPTS = [
    ([[[195.5, 235.5]], [[352.5, 235.5]]], [[1], [1]]),
    ([[[304, 207], [376, 266]], [[380.5, 290.5], [465.5, 260.5]]], [[2, 3], [1, 0]]),
]
TEXTS = ["A Blue Mug", "a chair", "far too many words " * 30, ""]


def iou(a, b):
    return (a & b).sum((-2, -1)) / (a | b).sum((-2, -1))


def run_python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def view():
    return render(cameras()[26])


@pytest.fixture(scope="module")
def bounds(view):
    return dict(zip(OBJECT_IDS, ndimage.find_objects(view.labels), strict=True))


@pytest.fixture(scope="module")
def sam():
    return Sam2()


@pytest.fixture(scope="module")
def embedding(sam, view):
    return sam.encode(view.rgb)


@pytest.fixture(scope="module")
def plain_masks(sam, view):
    plain = PlainSam2(sam.checkpoint.folder)
    embedding = plain.encode(view.rgb)
    passes = [[plain.decode(embedding, *prompt, multimask) for multimask in (False, True)] for prompt in PROMPTS]
    return [[np.concatenate(parts, 1) for parts in zip(*both, strict=True)] for both in passes]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_sam_agrees_with_transformers(runtime, sam, embedding, view, plain_masks):
    if runtime != sam.runtime:
        sam = Sam2(device=runtime)
        embedding = sam.encode(view.rgb)
    for prompt, (plain_logits, plain_scores) in zip(PROMPTS, plain_masks, strict=True):
        logits, scores = sam.decode(embedding, *prompt)
        np.testing.assert_allclose(scores, plain_scores, atol=1e-4 if runtime.exact else 0.03)
        assert np.abs(logits - plain_logits).mean() < (1e-3 if runtime.exact else 0.2)
        assert iou(logits > 0, plain_logits > 0).mean() > (0.999 if runtime.exact else 0.98)


needs_int8 = pytest.mark.skipif(not Runtime.best("auto").int8, reason="8 bits are for x86 CPUs")


@needs_int8
def test_sam_in_8_bits_gives_the_masks_of_transformers(sam, embedding, plain_masks):
    for prompt, (plain_logits, plain_scores) in zip(PROMPTS, plain_masks, strict=True):
        logits, scores = sam.decode(embedding, *prompt)
        np.testing.assert_allclose(scores, plain_scores, atol=0.05)
        assert np.abs(logits - plain_logits).mean() < 0.5
        assert iou(logits > 0, plain_logits > 0).mean() > 0.98


@needs_int8
def test_the_default_weights_run_in_8_bits(sam, embedding):
    [request] = sam._encoding._requests(((1, 1024, 1024, 3),))
    layers = [node.get_rt_info() for node in request.get_compiled_model().get_runtime_model().get_ops()]
    precisions = [each["runtimePrecision"].astype(str) for each in layers if each["layerType"] == "Convolution"]
    assert precisions.count("u8") + precisions.count("i8") > 0.9 * len(precisions) > 60


def test_a_layer_in_8_bits_is_near_the_float_one_whatever_its_channels_ranges():
    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=(500, 64)) + rng.normal(size=64)) * np.exp(rng.normal(size=64))
    weights = {"a.weight": rng.normal(size=(32, 64)), "a.bias": rng.normal(size=32)}
    assert QuantisedLinear.of(weights, "a") is None
    layer = QuantisedLinear.of(weights | {"a.inputs": np.stack([inputs.min(0), inputs.mean(0), inputs.max(0)])}, "a")
    codes = np.rint(inputs * layer.gains + layer.offsets)
    assert 0 <= codes.min() < codes.max() <= 255
    assert 2 * 255 * np.abs(layer.codes.astype(int)).max() < 2**15
    exact = inputs @ weights["a.weight"].T + weights["a.bias"]
    assert (layer.steps * (codes @ layer.codes.T) + layer.bias - exact).std() < 0.03 * exact.std(0).mean()


def test_a_batch_of_prompts_gives_what_each_gives_alone(sam, embedding):
    """As on a GPU, which gets many at once."""
    decoder = Decoder(sam.checkpoint.weights)
    program = Runtime("cpu", exact=True).load(decoder, sam.checkpoint.weights)
    places = np.random.default_rng(0).uniform(size=(3, 1, 2))
    prompts = np.stack([decoder.tokens(place, np.array([1])) for place in places])
    together, *alone = program.map(embedding.features, [prompts, *prompts[:, None]])
    for batched, singles in zip(together, zip(*alone, strict=True), strict=True):
        np.testing.assert_allclose(batched, np.concatenate(singles), atol=1e-3)


def test_sam_finds_the_true_objects_from_boxes(sam, embedding, view, bounds):
    def overlaps(sam, embedding):
        corners = [[(columns.start, rows.start), (columns.stop, rows.stop)] for rows, columns in bounds.values()]
        logits, _ = sam.decode(embedding, np.array(corners), np.tile([2, 3], (len(corners), 1)))
        masks = np.stack([cv2.resize(single, view.labels.shape[::-1]) > 0 for single in logits[:, 0]])
        return iou(masks, view.labels == np.array(list(OBJECT_IDS.values()))[:, None, None])

    floats = Sam2(device=replace(sam.runtime, int8=False))
    in_floats = overlaps(floats, floats.encode(view.rgb))
    assert in_floats.min() > 0.85
    assert in_floats.mean() > 0.93
    assert (overlaps(sam, embedding) > in_floats - 0.01).all()


def test_a_prompt_does_not_depend_on_padding_other_prompts_or_other_threads(sam, embedding):
    points = np.array([[[195.5, 235.5], [np.nan, np.nan]], [[304, 207], [376, 266]], [[9, 9], [352.5, 235.5]]])
    labels = np.array([[1, -1], [2, 3], [-1, 1]])

    def alone(row):
        return sam.decode(embedding, points[row, labels[row] >= 0][None], labels[row, labels[row] >= 0][None])[0][0]

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(sam.decode(embedding, points, labels)[0], list(pool.map(alone, range(3))))


def test_no_prompts_give_no_masks(sam, embedding):
    logits, scores = sam.decode(embedding, np.zeros((0, 1, 2)), np.zeros((0, 1)))
    assert (logits.shape, scores.shape) == ((0, 4, 256, 256), (0, 4))


@pytest.mark.parametrize(("points", "labels"), [([[1, 2]], [1]), ([[[1, 2]]], [[4]]), ([[[np.nan, 2]]], [[1]])])
def test_malformed_prompts_are_refused(sam, embedding, points, labels):
    with pytest.raises(ValueError, match="must be"):
        sam.decode(embedding, points, labels)


@pytest.mark.parametrize("image", [np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8), np.zeros((0, 4, 3), np.uint8)])
def test_malformed_images_are_refused(sam, image):
    with pytest.raises(ValueError, match="must be"):
        sam.encode(image)


@pytest.fixture(scope="module")
def siglip():
    return Siglip()


@pytest.fixture(scope="module")
def plain_vectors(siglip, view, bounds):
    plain = PlainSiglip(siglip.checkpoint.folder)
    return plain.embed_images([view.rgb[bounds["mug"]]]), plain.embed_texts(TEXTS)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_siglip_agrees_with_transformers(runtime, siglip, view, bounds, plain_vectors):
    if runtime != replace(siglip.runtime, int8=False):
        siglip = Siglip(device=runtime)
    ours = siglip.embed_images([view.rgb[bounds["mug"]]]), siglip.embed_texts(TEXTS)
    for vectors, plain in zip(ours, plain_vectors, strict=True):
        assert np.linalg.norm(vectors - plain, axis=1).max() < (1e-3 if runtime.exact else 0.04)


def test_texts_get_the_tokens_that_the_whole_vocabulary_gives(siglip):
    path = siglip.checkpoint.folder / "tokenizer.json"
    whole, tokenize = Tokenizer.from_file(str(path)), load_tokenizer(path, 64)
    whole.enable_truncation(64)
    whole.enable_padding(length=64)
    odd = ["茶杯 und Löffel", "a\0b\0", "🦩\U0010fffd", "  two\t\n  gaps ", "a<eos>b <b>", "▁x", "3.5 mm..."]
    letters = np.random.default_rng(0).choice(list("eeaatinos h.-é"), (20, 30))
    for text in [*TEXTS, *odd, *names.CAPTIONS[::8], *map("".join, letters)]:
        assert tokenize(text) == whole.encode(text).ids
    assert tokenize("a\udcff") == tokenize("a?")


def test_another_kind_of_tokenizer_is_loaded_whole_and_a_damaged_one_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "user_cache", lambda: KeyedCache(tmp_path.joinpath))
    Tokenizer(WordLevel({"pad": 0, "?": 1, "mug": 2}, "?")).save(str(tmp_path / "words.json"))
    assert load_tokenizer(tmp_path / "words.json", 3)("mug") == [2, 0, 0]
    (tmp_path / "cut.json").write_text('{"model": ')
    with pytest.raises(ModelError, match="download it again"):
        load_tokenizer(tmp_path / "cut.json", 3)


def test_the_shipped_words_are_the_default_models(siglip):
    shipped = np.load(names.SHIPPED)
    assert shipped["key"] == names.vocabulary_key(siglip, model_key(Siglip.DEFAULT)), "Run tools.embed_vocabulary"
    np.testing.assert_allclose(shipped["names"][::60], siglip.embed_texts(names.CAPTIONS[::60]), atol=5e-4)


def test_siglip_names_the_objects(siglip, view, bounds):
    images = siglip.embed_images([view.rgb[box] for box in bounds.values()])
    texts = siglip.embed_texts([f"a photo of a {name}" for name in [*bounds, "bicycle"]])
    logits = siglip.logit_scale * images @ texts.T + siglip.logit_bias
    assert logits.argmax(1).tolist() == list(range(len(bounds)))
    assert logits[:, -1].max() < -8 < logits.diagonal().min()
    assert siglip.embed_images([]).shape == siglip.embed_texts([]).shape == (0, images.shape[1])


@pytest.fixture
def depth_folder(tmp_path, capfd):
    write_tiny_depth_model(tmp_path / "depth")
    capfd.readouterr()
    return tmp_path / "depth"


def test_depth_has_the_size_of_the_image_and_loads_in_silence(depth_folder, view, capfd):
    prior = DepthAnything(depth_folder)
    wide, tall = prior.predict(view.rgb), prior.predict(view.rgb[:301, :97])
    assert (wide.shape, tall.shape, wide.dtype) == ((480, 640), (301, 97), np.float32)
    assert wide.std() > 0.01 * wide.mean() > 0
    np.testing.assert_array_equal(DepthAnything(str(depth_folder)).predict(view.rgb), wide)
    assert capfd.readouterr() == ("", "")


def test_metric_depth_is_inverted(depth_folder, tmp_path, view):
    # Both heads rise with the same activation: one reads it as nearness, the other as distance.
    relative = DepthAnything(depth_folder).predict(view.rgb)
    metric = DepthAnything(write_tiny_depth_model(tmp_path / "metric", metric=True)).predict(view.rgb)
    assert np.corrcoef(relative.ravel(), metric.ravel())[0, 1] < -0.8


def test_missing_tensors_are_not_replaced_by_random_ones(depth_folder, view):
    path = depth_folder / "model.safetensors"
    kept = {name: tensor.clone() for name, tensor in load_file(path).items() if not name.startswith("head.")}
    save_file(kept, path, {"format": "pt"})
    with pytest.raises(ModelError, match="do not fit"):
        DepthAnything(depth_folder).predict(view.rgb)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_of_every_precision_are_read(tmp_path, dtype):
    tensor = torch.linspace(-3, 3, 12).reshape(3, 4).to(dtype)
    save_file({"a": tensor}, tmp_path / "model.safetensors")
    weights = Weights(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(weights["a"], tensor.float().numpy(), strict=True)
    with pytest.raises(ModelError, match="no tensor b"):
        weights["b"]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-400], "cut short"),
        ("model.safetensors", lambda data: b"", "not a safetensors file"),
        ("model.safetensors", lambda data: b"version https://git-lfs.github.com/spec/v1", "not a safetensors file"),
        ("config.json", lambda data: data[:20], "cannot be read"),
        ("config.json", lambda data: b'{"model_type": "bert"}', "is not Depth Anything"),
    ],
)
def test_damaged_files_are_refused_at_once(depth_folder, file, damage, message):
    (depth_folder / file).write_bytes(damage((depth_folder / file).read_bytes()))
    with pytest.raises(ModelError, match=message):
        DepthAnything(depth_folder)


def test_pickled_weights_and_absent_folders_are_refused(depth_folder):
    (depth_folder / "model.safetensors").rename(depth_folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"lacks model\.safetensors"):
        DepthAnything(depth_folder)
    with pytest.raises(ModelError, match="no folder"):
        Sam2(str(depth_folder / "absent"))


def test_no_network_gives_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        template = f"http://127.0.0.1:{closed.getsockname()[1]}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        with pytest.raises(ModelError, match=r"could not be downloaded .* or name a folder"):
            Sam2()


def test_a_model_is_downloaded_once_by_name_and_bytes_and_without_telemetry(depth_folder, tmp_path):
    agents = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            agents.append(self.headers["User-Agent"])
            self.file = depth_folder / self.path.split("/")[-1]
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", self.file.stem)
            self.send_header("Content-Length", str(self.file.stat().st_size))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.file.read_bytes())

    code = """
from geosam3d.cli.progress import progress_bars
from geosam3d.core.progress import reporting_waits
from geosam3d.models import DepthAnything

with progress_bars() as show, reporting_waits(lambda event: (show(event), print(event.done, event.total))):
    DepthAnything("someone/tiny", "cpu")
"""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home = str(tmp_path / "home")
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        first = run_python(code, HF_HOME=home, HF_HUB_CACHE=home, **environment)
        first_requests = len(agents)
        second = run_python(code, HF_HOME=home, HF_HUB_CACHE=home, **environment)
        server.shutdown()
    size = sum((depth_folder / name).stat().st_size for name in ("config.json", "model.safetensors"))
    done, totals = np.loadtxt(first.stdout.splitlines()).T
    assert done[0] == 0 and done[-1] == size and (np.diff(done) >= 0).all() and (totals == size).all()
    assert first.stderr == "Downloading Depth Anything (1 MB)\n" and second.stderr == second.stdout == ""
    assert len(agents) == first_requests > 0
    assert not any("torch" in agent for agent in agents)


FRESH_PROCESS = """
import json, sys

def no_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(event)
        raise OSError("no network in this test")

def loaded():
    return [name for name in ("torch", "transformers", "openvino", "openvino_telemetry") if name in sys.modules]

attempts = []
sys.addaudithook(no_network)
import numpy as np
from geosam3d.models import Sam2

sam = Sam2(device="cpu")
before = loaded()
sam.decode(sam.encode(np.zeros((48, 64, 3), np.uint8)), [[[5, 5]]], [[1]])
print(json.dumps([before, loaded(), attempts]))
"""


@needs_openvino
def test_a_cached_model_runs_in_silence_without_network_telemetry_or_torch(sam):
    done = run_python(FRESH_PROCESS)
    assert json.loads(done.stdout) == [[], ["openvino"], []]
    assert done.stderr == ""


def test_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert resolve_device("auto") == "cpu"
    for name, message in (("cuda", "needs an NVIDIA GPU"), ("mps", "needs a Mac"), ("tpu", "Choose one of")):
        with pytest.raises(ModelError, match=message):
            Sam2(device=name)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert Runtime.best("auto") == Runtime.best("cpu") and Runtime.best("mps") == Runtime("mps")
