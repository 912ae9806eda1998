"""Span scores against seqeval, on tags that often break their scheme."""

import numpy as np
import pytest

from oddsmith._data.sentences import as_tags
from oddsmith._models.tagging.scoring import score_tags


@pytest.mark.parametrize("roles", ["BI", "BIES", "I"])
def test_spans_agree_with_seqeval(roles):
    metrics = pytest.importorskip("seqeval.metrics")
    random, names = np.random.default_rng(0), ["O", *(f"{role}-{kind}" for role in roles for kind in ("A", "B-C"))]
    truth = [random.choice(names, n).tolist() for n in random.integers(0, 9, 300)]
    found = [[tag if random.random() < 0.7 else str(random.choice(names)) for tag in tags] for tags in truth]
    scores, report = (
        score_tags(as_tags(truth), as_tags(found)),
        metrics.classification_report(truth, found, output_dict=True),
    )
    assert scores.f1 == pytest.approx(metrics.f1_score(truth, found))
    for k, name in enumerate(scores.by_type.names):
        assert scores.by_type.precision[k] == pytest.approx(report[name]["precision"])
        assert scores.by_type.recall[k] == pytest.approx(report[name]["recall"])
