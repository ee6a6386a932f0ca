"""Train a small convolutional network on scikit-learn's 8x8 handwritten digits.

The data are the test set of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak, from the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import alnico as al
from _common import positive, run
from alnico import nn

BATCH, PEAK_RATE = 64, 5e-3


def network() -> nn.Sequential:
    def block(inputs: int, outputs: int) -> nn.Sequential:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm(outputs), nn.relu)

    return nn.Sequential(
        block(1, 32),
        block(32, 32),
        lambda x: nn.max_pool2d(x, 2),
        block(32, 64),
        lambda x: al.reshape(x, (x.shape[0], 64 * 4 * 4)),
        nn.Dropout(0.3),
        nn.Linear(64 * 4 * 4, 10),
    )


def fit(
    model: nn.Sequential, images: np.ndarray, labels: np.ndarray, epochs: int, device: str
) -> list[float]:
    """Trains the model, and returns the loss of each step."""
    optimizer = al.optim.AdamW(model, weight_decay=0.05)
    batches = len(images) // BATCH

    @al.jit(device=device)  # The schedule, both passes and the update are one executable.
    def step(x: al.Tensor, y: al.Tensor) -> al.Tensor:
        optimizer.lr = PEAK_RATE * al.cos(optimizer.step / (epochs * batches) * al.pi / 2) ** 2
        return optimizer.minimize(nn.cross_entropy(model(x, training=True), y))

    losses = []
    for _ in (progress := trange(epochs, unit="epoch")):
        order = al.argsort(al.random.uniform(size=len(images))).numpy()
        for batch in order[: batches * BATCH].reshape(batches, BATCH):
            losses.append(step(images[batch], labels[batch]).item())
        progress.set_postfix(loss=np.mean(losses[-batches:]), refresh=False)
    return losses


def draw(
    losses: list[float], images: np.ndarray, labels: np.ndarray, guesses: np.ndarray
) -> Figure:
    """The loss, beside some predictions. Mistakes come first."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    curve = left.subplots()
    curve.semilogy(losses, linewidth=0.8)
    curve.set(title="Training loss", xlabel="step")
    right.suptitle(f"Held-out images: {np.mean(guesses == labels):.1%} right")
    for axes, i in zip(
        right.subplots(3, 6).flat, np.argsort(guesses == labels, stable=True), strict=False
    ):
        axes.imshow(images[i, 0], cmap="gray_r")
        is_right = guesses[i] == labels[i]
        axes.set_title(
            guesses[i] if is_right else f"{guesses[i]}, not {labels[i]}",
            color="black" if is_right else "red",
        )
        axes.axis("off")
    return figure


def train(args: argparse.Namespace) -> None:
    args.output.mkdir(parents=True, exist_ok=True)
    digits = load_digits()
    images, held_images, labels, held_labels = train_test_split(
        np.float32(digits.images[:, None] / 16),
        digits.target,
        stratify=digits.target,
        random_state=0,
    )
    al.random.seed(args.seed)
    model = network()
    losses = fit(model, images, labels, args.epochs, args.device)

    classify = al.jit(lambda image: {"probabilities": nn.softmax(model(image))})
    classifier = classify.compile(al.Spec(("batch", 1, 8, 8), al.float32))
    guesses = al.argmax(classifier(held_images)[0], axis=1).numpy()
    print(f"{np.mean(guesses == held_labels):.2%} of {len(guesses)} held-out images are right")
    picture, saved = args.output / "digits.png", args.output / "digits.alnico"
    draw(losses, held_images, held_labels, guesses).savefig(picture)
    classifier.save(saved, freeze=True)
    print(f"Wrote {picture} and {saved}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--epochs", type=positive, default=20, help="passes over the data (default: 20)")
    add("--device", default="cpu", help="where to train, such as cuda (default: cpu)")
    add("--seed", type=int, default=0, help="for the weights, the order and dropout (default: 0)")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build"),
        help="the folder for the picture and the model (default: build)",
    )
    run(train, parser)
