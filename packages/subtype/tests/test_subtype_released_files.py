"""References that a release saved must open, whole, and label as they did."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oncoverse import subtype

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("method", ["linear", "sccancer2"])
def test_a_reference_saved_by_the_first_release(whole_tumour, method):
    reference = subtype.Reference.load(RELEASED / f"{method}-0.1.0.npz")
    expected = pd.read_csv(RELEASED / "labels-0.1.0.csv", index_col="method").loc[method]
    adata = whole_tumour[expected.cell].copy()
    subtype.tl.annotate(adata, references=reference)
    assert list(adata.obs.tme_subtype) == list(expected.tme_subtype)
    np.testing.assert_allclose(adata.obs.tme_confidence, expected.tme_confidence, atol=1e-3)
    assert reference.origin["method"] == method
    assert {"validation", "labels", "confusion", "dropped"} <= set(reference.tables)
