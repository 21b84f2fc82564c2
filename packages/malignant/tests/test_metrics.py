import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from oncoverse.core.errors import InputError
from oncoverse.malignant._metrics import METRICS, seven_metrics


@given(seed=st.integers(0, 10_000))
def test_the_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = np.r_[True, False, rng.random(rng.integers(1, 80)) < 0.3]
    scores = np.r_[0.0, 1.0, rng.random(len(truth) - 2).round(1)]
    called = scores >= 0.5
    ppv, sensitivity, *_ = metrics.precision_recall_fscore_support(truth, called, labels=[True, False])
    oracle = [
        metrics.roc_auc_score(truth, scores),
        metrics.accuracy_score(truth, called),
        metrics.balanced_accuracy_score(truth, called),
        *sensitivity,
        *ppv,
    ]
    assert seven_metrics(truth, scores) == pytest.approx(dict(zip(METRICS, oracle, strict=True)))


@pytest.mark.filterwarnings("error")
def test_what_the_cells_cannot_define_is_nan():
    found = seven_metrics([1, 1, 1], [0.9, 0.8, 0.7], [True, True, True])
    assert {name for name in METRICS if not np.isnan(found[name])} == {"accuracy", "sensitivity", "ppv"}
    assert np.isnan(list(seven_metrics([], []).values())).all()


@pytest.mark.parametrize(("truth", "scores"), [([1, -1], [1, 0]), ([1, 0], [np.nan, 0]), ([1, 0], [1])])
def test_unlabelled_or_unscored_cells_are_refused(truth, scores):
    with pytest.raises(InputError):
        seven_metrics(truth, scores)
