"""The Dask example, on real local clusters."""

import subprocess
import sys

import numpy as np
from dask.distributed import LocalCluster

import cluster
import search

SENTENCES = search.SAMPLE_FILE.read_text().splitlines()


def embed(*arguments):
    command = [sys.executable, cluster.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def assert_vectors(folder, lines):
    vectors = np.concatenate([np.load(path) for path in sorted(folder.iterdir())])
    np.testing.assert_allclose(vectors, search.Encoder(search.MODEL)(lines), atol=1e-5)


def test_a_corpus_larger_than_a_workers_memory(tmp_path):
    corpus, lines = tmp_path / "mon corpus.txt", SENTENCES * 12
    with corpus.open("w") as file:
        # Padding makes it large, without making it slow to embed.
        file.writelines(f"{line}{' ' * 2_400_000}\n" for line in lines)
    assert corpus.stat().st_size > 800e6
    result = embed(corpus, "-o", tmp_path / "out", "--memory-limit=800MB", "--block-size=10MB")
    corpus.unlink()
    assert result.stdout.endswith("2 workers, 2 model loads\n"), result.stderr
    assert_vectors(tmp_path / "out", lines)


def test_a_given_scheduler(tmp_path):
    corpus, lines = tmp_path / "c[1].txt", ["café", "", "la " * 200, *SENTENCES[:5]]
    (tmp_path / "c1.txt").write_text("The name as a pattern would match this file.")
    corpus.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    arguments = corpus, "-o", tmp_path / "out", "--block-size=100"
    with LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None) as given:
        result = embed(*arguments, "--scheduler", given.scheduler_address)
    assert "8 lines" in result.stdout and "1 model loads" in result.stdout, result.stderr
    assert_vectors(tmp_path / "out", lines)
    assert "already holds vectors" in embed(*arguments).stderr
