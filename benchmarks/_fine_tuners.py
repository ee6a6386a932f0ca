"""One step of fine-tuning DistilBERT with AdamW, in alnico and in PyTorch.

As a script, this takes a few steps in a fresh process, and prints how much its peak resident memory
grew after the imports: `python _fine_tuners.py ENGINE THREADS DROPOUT`.
"""

import sys
from collections.abc import Callable

import torch
from transformers import DistilBertConfig, DistilBertForSequenceClassification

import alnico as al
import alnico.torch
from _engines import peak_resident_bytes

ENGINES = ("alnico", "eager", "inductor")
BATCH, LENGTH, RATE = 16, 128, 2e-5


def fine_tuner(engine: str, dropout: float) -> Callable[[], float]:
    """A function that takes a step and gives its loss. All engines start from the same weights."""
    torch.manual_seed(0)
    rates = dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), dropout)
    model = DistilBertForSequenceClassification(DistilBertConfig(**rates)).train()
    ids, labels = torch.randint(1000, 30000, (BATCH, LENGTH)), torch.randint(2, (BATCH,))
    mask = (torch.arange(LENGTH) < LENGTH - 4 * torch.arange(BATCH)[:, None]).long()
    if engine == "alnico":
        net = alnico.torch.load(model, (ids, mask), trainable=True)
        del model
        ours = al.optim.AdamW(net, RATE)
        step = al.jit(lambda ids, mask, y: ours.minimize(al.nn.cross_entropy(net(ids, mask)[0], y)))
        return lambda: step(ids, mask, labels).item()

    theirs = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    forward = torch.compile(model) if engine == "inductor" else model

    def their_step() -> float:
        theirs.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(ids, mask).logits, labels)
        loss.backward()
        theirs.step()
        return loss.item()

    return their_step


if __name__ == "__main__":
    engine, threads, dropout = sys.argv[1:]
    al.set_num_threads(int(threads))
    torch.set_num_threads(int(threads))
    before = peak_resident_bytes()
    step = fine_tuner(engine, float(dropout))
    for _ in range(3):
        step()
    print(peak_resident_bytes() - before)
