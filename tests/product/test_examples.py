"""The examples, with the real models."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

import alnico as al
import classify
import digits
import generate
import search
from _common import model_file
from _native import build_c
from _networks import resnet50_path
from onnx_models import assert_close


def run(example, *arguments):
    command = [sys.executable, example.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def best_matches(result):
    assert result.returncode == 0, result.stderr
    return [block.splitlines()[1] for block in result.stdout.strip().split("\n\n")]


def assert_one_line_error(result, text):
    assert result.returncode == 1
    assert text in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.fixture(scope="module")
def photo():
    """Coloured stripes, which differ from every rotation and reflection of themselves."""
    y, x = np.mgrid[:240, :320]
    return Image.fromarray(np.uint8(np.stack([x * 0.7, y, 127 + 127 * np.sin(x / 5 + y / 20)], -1)))


def test_search_demo():
    matches = best_matches(run(search))
    for match, word in zip(matches, ["password", "insomnia", "Puppies"], strict=True):
        assert word in match


def test_search_of_a_file_with_a_local_model(tmp_path):
    notes = tmp_path / "mes notes.txt"
    text = "\ufeffThe café opens at nine.\r\n\r\nThe car is on level 3.\r\n" + "la " * 2000
    notes.write_bytes(text.encode())
    model_file(search.MODEL, "onnx/model.onnx")
    folder = Path(model_file(search.MODEL, "tokenizer.json")).parent
    result = run(search, "where is my vehicle?", "-f", notes, "--model", folder, "coffee")
    parked, coffee = best_matches(result)
    assert parked.endswith("line 3  The car is on level 3.")
    assert coffee.endswith("line 1  The café opens at nine.")


def test_search_errors(tmp_path):
    notes = tmp_path / "notes.txt"
    assert_one_line_error(run(search, "-f", notes, "x"), "notes.txt")
    assert_one_line_error(run(search, "--model", tmp_path), "has no file 'tokenizer.json'")
    for content, reason in (b" \n", "no text"), ("é".encode("cp1252"), "--encoding"):
        notes.write_bytes(content)
        with pytest.raises(ValueError, match=reason):
            search.read_lines(notes, "utf-8")


def test_classifier_agrees_with_onnx_runtime(photo):
    pixels = np.asarray(photo)[None, :224, :224]
    images = ((pixels / np.float32(255) - classify.MEAN) / classify.DEVIATION).transpose(0, 3, 1, 2)
    (logits,) = onnxruntime.InferenceSession(resnet50_path()).run(None, {"images": images})
    classifier = classify.compile_classifier(model_file(classify.WEIGHTS, "model.safetensors"))
    assert_close(classifier(pixels)[0], np.exp(logits) / np.exp(logits).sum())


def test_classify_command(tmp_path, photo):
    photo.save(path := tmp_path / "été.jpg")
    result = run(classify, path, "--top", 3)
    assert result.returncode == 0, result.stderr
    heading, *classes = result.stdout.splitlines()
    assert heading.startswith(str(path))
    assert [line.split()[0][-1] for line in classes] == ["%"] * 3
    path.write_text("no photo")
    assert_one_line_error(run(classify, path), "été.jpg")


def test_photos_as_cameras_and_editors_save_them(tmp_path, photo):
    def read(image, **options):
        image.save(tmp_path / "photo.png", **options)
        return classify.read_photo(tmp_path / "photo.png")

    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation: turn clockwise to view.
    grey = ImageOps.grayscale(photo)
    for actual, expected in [
        (read(photo.transpose(Image.Transpose.ROTATE_90), exif=exif), read(photo)),
        (read(photo.convert("RGBA")), read(photo)),
        (read(grey), read(grey.convert("RGB"))),
        (read(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)), read(grey)),
        (read(Image.new("RGBA", (9, 1))), np.full((224, 224, 3), 255)),
    ]:
        np.testing.assert_array_equal(actual, expected)


def test_digits_are_learnt(tmp_path):
    result = run(digits, "-o", tmp_path / "dé jà")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.partition("%")[0]) >= 98
    assert Image.open(tmp_path / "dé jà" / "digits.png").width > 500
    data = digits.load_digits()
    (found,) = al.load(tmp_path / "dé jà" / "digits.alnico")(np.float32(data.images[:, None] / 16))
    assert np.mean(found.numpy().argmax(1) == data.target) >= 0.98

    embed = Path(digits.__file__).with_name("embed")
    program = build_c(embed / "classify_digit.c", tmp_path)
    command = [program, tmp_path / "dé jà" / "digits.alnico", embed / "seven.pgm"]
    assert subprocess.check_output(command).startswith(b"7 (")


def test_greedy_tokens_are_those_of_transformers():
    import torch
    from transformers import GPT2LMHeadModel

    ours, theirs = generate.GPT2(), GPT2LMHeadModel.from_pretrained(generate.MODEL)
    # The first crosses a window of the cache, and the second finds the first's entries there.
    for prompt in list(range(2000, 2055)), [32, 19972, 318]:
        wanted = theirs.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
        assert (
            list(itertools.islice(ours.generate(prompt), 20)) == wanted[0, len(prompt) :].tolist()
        )
    with pytest.raises(ValueError, match="limit is 1023"):
        next(ours.generate([1] * 1024))


def test_generate_streams_whole_characters():
    result = run(generate, "日本語の", "-n", 12, "-t", 0.5)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("日本語の") and len(result.stdout.strip()) > 4
    assert "\N{REPLACEMENT CHARACTER}" not in result.stdout
