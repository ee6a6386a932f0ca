"""Say what is in a photo, with ResNet-50 written in alnico's own functions."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import alnico as al
from _common import model_file, positive, run

WEIGHTS = "timm/resnet50.a1_in1k"
LABELS = "microsoft/resnet-50"  # Its config.json names the 1,000 ImageNet classes.
SIDE = 224
CROP = 0.95  # The central share of the photo's shorter side that the weights were evaluated on.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def resnet50(x: al.Tensor, weights: dict[str, al.Tensor]) -> al.Tensor:
    """The logits of a batch of normalised images, of shape (batch, 3, height, width)."""

    def conv_norm(x: al.Tensor, conv: str, norm: str, stride: int = 1) -> al.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = al.nn.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return al.nn.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    def bottleneck(x: al.Tensor, name: str, stride: int) -> al.Tensor:
        y = al.nn.relu(conv_norm(x, f"{name}.conv1", f"{name}.bn1"))
        y = al.nn.relu(conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = conv_norm(y, f"{name}.conv3", f"{name}.bn3")
        if y.shape[1] != x.shape[1]:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return al.nn.relu(y + x)

    x = al.nn.relu(conv_norm(x, "conv1", "bn1", stride=2))
    x = al.nn.max_pool2d(x, 3, stride=2, padding=1)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            x = bottleneck(x, f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1)
    return al.nn.linear(al.mean(x, axis=(2, 3)), weights["fc.weight"], weights["fc.bias"])


def compile_classifier(weights_file: str) -> al.Executable:
    """An executable from RGB pixels to the probability of each class."""
    graph = al.Graph()
    pixels = graph.placeholder(("batch", SIDE, SIDE, 3), al.uint8, name="pixels")
    images = al.permute_dims((pixels / 255 - MEAN) / DEVIATION, (0, 3, 1, 2))
    try:
        logits = resnet50(images, al.load_safetensors(weights_file))
    except KeyError as name:
        raise ValueError(f"'{weights_file}' is not ResNet-50: it has no tensor {name}") from None
    return graph.compile([pixels], {"probabilities": al.nn.softmax(logits)})


def read_photo(path: Path) -> np.ndarray:
    """The centre of a photo, upright and on white, as RGB pixels."""
    with Image.open(path) as stored:
        photo = ImageOps.exif_transpose(stored)
    if photo.mode.startswith("I;16"):  # Converting would clip 16-bit greys, not scale them.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    half, x, y = CROP * min(photo.size) / 2, photo.width / 2, photo.height / 2
    box = x - half, y - half, x + half, y + half
    return np.asarray(photo.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))


def classify(args: argparse.Namespace) -> None:
    photos = [read_photo(path) for path in args.photos]
    labels = json.loads(Path(model_file(args.labels, "config.json")).read_bytes())["id2label"]
    classifier = compile_classifier(model_file(args.weights, "model.safetensors"))
    for path, photo in zip(args.photos, photos, strict=True):
        start = time.perf_counter()
        probabilities = classifier(photo[None])[0].numpy()[0]
        print(f"{path} ({(time.perf_counter() - start) * 1e3:.0f} ms)")
        for i in np.argsort(-probabilities)[: args.top]:
            print(f"  {probabilities[i]:6.1%}  {labels[str(i)]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="example: classify.py cat.jpg")
    add = parser.add_argument
    add("photos", nargs="+", type=Path, metavar="photo", help="any image that Pillow reads")
    add("-k", "--top", type=positive, default=5, help="classes to show for each photo (default: 5)")
    source = "a Hugging Face repository, or a folder, with {} (default: %(default)s)"
    add("--weights", default=WEIGHTS, help=source.format("model.safetensors"))
    add("--labels", default=LABELS, help=source.format("a config.json that has id2label"))
    run(classify, parser)
