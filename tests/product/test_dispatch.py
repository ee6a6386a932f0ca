"""scikit-learn and SciPy, dispatching to alnico through the Array API, give NumPy's answers."""

import os
import subprocess
import sys

import numpy as np
import sklearn
from scipy import cluster, signal, special, stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

import alnico as al


def answers(x, labels, y):
    for solver in ("full", "covariance_eigh"):
        pca = PCA(3, svd_solver=solver).fit(x)
        yield from (pca.transform(x), pca.explained_variance_, pca.score_samples(x))
    ridge = Ridge(solver="svd").fit(x, y)
    yield from (ridge.coef_, ridge.predict(x))
    discriminant = LinearDiscriminantAnalysis().fit(x, labels)
    # Its axes are singular vectors, which may have either sign.
    yield from (discriminant.predict_proba(x), abs(discriminant.transform(x)))
    mixture = GaussianMixture(3, init_params="random", random_state=0).fit(x)
    yield from (mixture.means_, mixture.covariances_, mixture.predict(x))
    yield from (special.softmax(x, axis=1), stats.zscore(x), cluster.vq.whiten(x))
    yield signal.fftconvolve(y, y[:9])


def compare_answers():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    x = rng.normal(size=(200, 6)) * np.arange(1, 7) + 4 * rng.normal(size=(3, 6))[labels]
    y = x @ rng.normal(size=6) + rng.normal(size=200)
    wanted = list(answers(x, labels, y))
    with sklearn.config_context(array_api_dispatch=True):
        found = list(answers(*map(al.asarray, (x, labels, y))))
    for i, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        assert isinstance(ours, al.Tensor), i
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, err_msg=str(i))


def test_dispatch():
    # SciPy reads the setting when it is imported.
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True
    )


if __name__ == "__main__":
    compare_answers()
