"""Exporting and loading Apple's packages."""

import json
import os

import numpy as np
import pytest

import alnico as al
import stand_in
from harness import sample

HAS_METAL = "metal" in al.devices()
with_metal = pytest.mark.skipif(not HAS_METAL, reason="there is no Metal device")
with_stand_in = pytest.mark.skipif(not stand_in.IS_LOADED, reason="it looks into the stand-in")

TABLE, X, ROWS, SCALE = sample((5, 3)), sample((2, 3)), np.int64([4, -5]), np.float32(3)


@pytest.fixture
def model():
    table = al.Variable(TABLE)
    return al.jit(lambda x, rows, scale: (x + table[rows], al.sum(x) * scale, x)).compile(
        x=al.Spec(("n", 3)), rows=al.Spec(("n",), al.int64), scale=al.Spec(())
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my modèle.mpsgraphpackage"


def export(model, path, **options):
    model.export_package(path, (2, 3), (2,), (), **options)


@pytest.mark.skipif(HAS_METAL, reason="there is a Metal device")
def test_elsewhere_both_say_what_is_missing(model, path):
    with pytest.raises(RuntimeError, match="device 'metal' is not usable"):
        export(model, path)
    path.mkdir()
    with pytest.raises(RuntimeError, match="device 'metal' is not usable"):
        al.load(path)


@with_metal
def test_a_package_runs_as_its_source_did(model, path):
    export(model, path)
    loaded = al.load(f"{path}/")
    assert [port[:2] for port in loaded.inputs] == [("x", (2, 3)), ("rows", (2,)), ("scale", ())]
    wrapped = al.jit(lambda x: loaded(x / 2, ROWS, SCALE), device="metal")
    for results in loaded(scale=SCALE, x=X, rows=ROWS), wrapped(X * 2):
        for found, wanted in zip(results, (X + TABLE[ROWS], X.sum() * 3, X), strict=True):
            assert found.device == "metal"
            np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-6)
    with pytest.raises(IndexError, match="index 5"):
        loaded(X, ROWS + 1, SCALE)[0].numpy()
    with pytest.raises(Exception, match="package"):
        loaded.save(path.with_suffix(".alnico"))


@with_stand_in
def test_appending_and_replacing(model, path):
    def targets():
        return list(map(json.loads, (path / "manifest.plist").read_text().splitlines()))

    export(model, path, minimum_version="14.0", append=True)
    export(model, path, platform="ios", append=True)
    both = [
        {"append": 1, "deploymentPlatform": 0, "minimumDeploymentTarget": "14.0"},
        {"append": 1, "deploymentPlatform": 1},
    ]
    assert targets() == both
    with pytest.raises(ValueError, match="takes other tensors"):
        model.export_package(path, (1, 3), (1,), (), append=True)
    stand_in.inject("no package")
    with pytest.raises(OSError, match="wrote nothing"):
        export(model, path)
    assert targets() == both
    export(model, path, platform="visionos")
    assert targets() == [{"append": 0, "deploymentPlatform": 3}]
    assert os.listdir(path.parent) == [path.name]


@with_metal
def test_what_cannot_be_exported(model, path):
    counter = al.Variable(0.0)
    for function, words in [
        (lambda x: x[x > 0], "depends on data"),
        (lambda x: al.astype(al.astype(x, al.float64) / 3, al.float32), "64-bit floats"),
        (lambda x: al.scan(lambda s, y: (s + y, s), x[0], x)[1], "the host has to drive it"),
        (lambda x: counter.assign(counter + x[0]), "has no state"),
        (lambda x: x[:0], "cannot hold"),
    ]:
        with pytest.raises(NotImplementedError, match=words):
            al.jit(function).compile(al.Spec((3,))).export_package(path)
    for options, words in [
        ({"platform": "android"}, "'visionos'"),
        ({"minimum_version": "13.0"}, "'14.0' or later"),
        ({"minimum_version": "new"}, "'14.0' or later"),
    ]:
        with pytest.raises(ValueError, match=words):
            export(model, path, **options)
    with pytest.raises(ValueError, match="must end in"):
        export(model, path.with_suffix(".zip"))
    with pytest.raises(ValueError, match="input 'rows'"):
        model.export_package(path, (2, 3), (3,), ())
    with pytest.raises(OSError, match="No such file"):
        export(model, path / path.name)
    path.write_text("a user's notes")
    with pytest.raises(OSError, match="something else is there"):
        export(model, path)
    assert os.listdir(path.parent) == [path.name]


@with_metal
@pytest.mark.parametrize(
    "damage",
    [
        lambda m: "{",
        lambda m: json.dumps([]),
        lambda m: json.dumps(m | {"version": 2}),
        lambda m: json.dumps(m | {"feeds": [0, 1, 3]}),
        lambda m: json.dumps(m | {"results": [0, 0, 1, 2]}),
        lambda m: json.dumps(m).replace("float32", "float64"),
        lambda m: json.dumps(m).replace("[2, 3]", "[2, -3]"),
    ],
)
def test_a_damaged_package_is_refused(model, path, damage):
    export(model, path)
    (path / "alnico.json").write_text(damage(json.loads((path / "alnico.json").read_text())))
    with pytest.raises(ValueError, match="cannot load"):
        al.load(path)


@with_stand_in
def test_packages_of_other_origins(path):
    al.jit(al.exp).compile(X).export_package(path)
    (path / "alnico.json").unlink()
    with pytest.raises(ValueError, match="does not list its inputs"):
        al.load(path)
    loaded = al.load(path, inputs=[al.Spec((2, 3))])
    np.testing.assert_allclose(loaded(X)[0].numpy(), np.exp(X), rtol=1e-6)

    core_ml = path.rename(path.with_suffix(".mlpackage"))
    with pytest.raises(ValueError, match=r"no Manifest\.json"):
        al.load(core_ml)
    (core_ml / "Manifest.json").touch()
    np.testing.assert_allclose(al.load(core_ml)(X)[0].numpy(), np.exp(X), rtol=1e-6)
    with pytest.raises(ValueError, match=r"its inputs are float32\[2, 3\]"):
        al.load(core_ml, inputs=[al.Spec((3, 3))])
    with stand_in.macos(14), pytest.raises(NotImplementedError, match="need macOS 15"):
        al.load(core_ml)
    (core_ml / "program").unlink()
    with pytest.raises(ValueError, match="cannot read it"):
        al.load(core_ml)
