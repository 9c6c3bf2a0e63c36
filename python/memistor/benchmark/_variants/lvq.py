"""LVQ with each of its two main rules, for few and for many prototypes."""

from typing import Literal

from memistor.benchmark._cases.prototypes import make_lvq_case
from memistor.benchmark._registry import BenchmarkCase, register_variants
from memistor.benchmark._workload import make_blobs


@register_variants("lvq:fit", rule=["lvq1", "glvq"], n_prototypes=[1, 50], n_features=[8, 200])
def create_fit_variant(
    rule: Literal["glvq", "lvq1"], n_prototypes: int, n_features: int
) -> BenchmarkCase:
    # With many overlapping classes, most LVQ1 updates repel a prototype, and training diverges.
    return make_lvq_case(*make_blobs(5000, n_features, 3), n_prototypes, rule)
