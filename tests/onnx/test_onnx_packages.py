"""Other people's packages, with our session in place of ONNX Runtime's."""

import importlib
import importlib.resources
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import alnico.onnx

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore")]


def with_each_runtime(monkeypatch, work, owner=onnxruntime):
    """What `work` gives with ONNX Runtime, and then with alnico."""
    runs = []

    class Counted(alnico.onnx.InferenceSession):
        def run(self, *arguments):
            runs.append(self)
            return super().run(*arguments)

    theirs = work()
    monkeypatch.setattr(owner, "InferenceSession", Counted)
    ours = work()
    assert runs
    return theirs, ours


def babble(rate):
    """Silence around a buzz that passes through vowels, which is enough like speech."""
    time = np.arange(2 * rate) / rate
    phase = 2 * np.pi * np.cumsum(120 + 30 * np.sin(5 * time)) / rate
    formants = 550 + 250 * np.sin(17 * time), 1500 + 600 * np.sin(11 * time), 2600
    voice = sum(
        np.sin(k * phase) * sum(np.exp(-(((k * 120 - f) / 130) ** 2)) for f in formants) / k**0.5
        for k in range(1, 30)
    )
    voice *= 0.3 * np.sin(4 * np.pi * time) ** 2
    return np.pad(voice, rate // 2).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "rate"), [({}, 16000), ({}, 8000), ({"opset_version": 15}, 16000)]
)
def test_silero_vad(monkeypatch, options, rate):
    import silero_vad
    import torch

    def work():
        model, audio = silero_vad.load_silero_vad(onnx=True, **options), torch.tensor(babble(rate))
        return (
            silero_vad.get_speech_timestamps(audio, model, sampling_rate=rate),
            model.audio_forward(torch.stack([audio, audio.flip(0)]), rate),
        )

    theirs, ours = with_each_runtime(monkeypatch, work)
    assert theirs[0] and ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)


def test_silero_vad_on_whole_sequences(monkeypatch):
    import silero_vad

    def work():
        return silero_vad.load_silero_vad(sequence=True, max_frames=40).audio_forward(babble(16000))

    theirs, ours = with_each_runtime(monkeypatch, work)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("name", "rate"), [("silero_vad", 16000), ("silero_vad", 8000), ("silero_vad_16k_op15", 16000)]
)
def test_silero_vad_as_one_graph(name, rate, batch):
    path = importlib.resources.files("silero_vad.data") / f"{name}.onnx"
    audio = babble(rate)[rate:][: batch * rate * 36 // 1000].reshape(batch, -1)
    feeds = {"input": audio, "state": np.zeros((2, batch, 128), "f4"), "sr": np.array(rate)}
    expected = onnxruntime.InferenceSession(path).run(None, feeds)
    for shapes in {}, {name: x.shape for name, x in feeds.items()}:
        for ours, theirs in zip(
            alnico.onnx.load(path, shapes=shapes)(**feeds), expected, strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_rapidocr(monkeypatch):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    lines = "Invoice 2048", "The quick brown fox", "Total: 17.50"
    page = Image.new("RGB", (480, 220), "white")
    for i, line in enumerate(lines):
        ImageDraw.Draw(page).text((20, 20 + 60 * i), line, "black", ImageFont.load_default(36))

    def work():
        reader = RapidOCR()
        return reader(np.array(page)), reader(np.array(page.crop((0, 0, 300, 70))))

    owner = importlib.import_module("rapidocr.inference_engine.onnxruntime.main")
    theirs, ours = with_each_runtime(monkeypatch, work, owner)
    assert theirs[0].txts == lines
    for expected, actual in zip(theirs, ours, strict=True):
        assert actual.txts == expected.txts
        np.testing.assert_array_equal(actual.boxes, expected.boxes)
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


def test_magika(monkeypatch):
    from magika import Magika

    root = Path(__file__).parents[2]
    paths = [Path(__file__), root / "README.md", root / "Makefile", root / "csrc/ir/graph.cpp"]

    def work():
        magika = Magika()
        document = json.dumps({"sizes": list(range(99)), "name": "example"}, indent=2).encode()
        results = [*magika.identify_paths(paths), magika.identify_bytes(document)]
        return [x.output.label for x in results], [x.score for x in results]

    theirs, ours = with_each_runtime(monkeypatch, work)
    assert ours[0] == theirs[0] == ["python", "markdown", "makefile", "cpp", "json"]
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
