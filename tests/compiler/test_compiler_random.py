"""A few of the random graphs. `make soak` runs many more."""

import pytest

import alnico as al
from random_graphs import check_graph


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_graphs(first):
    for seed in range(first, first + 50):
        check_graph(seed)


@pytest.mark.parametrize("device", al.devices())
def test_random_graphs_on_each_device(device):
    for seed in range(300, 340):
        check_graph(seed, device)
