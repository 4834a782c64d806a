import warnings

import pytest

from dgs_core.generators.builtin.features import Feature


def test_a_warning_fails_a_feature_unless_it_is_of_someone_elses_open_file():
    feature = Feature("size", "warn('careful', kind) or 3")
    assert feature.evaluate([{"warn": warnings.warn, "kind": ResourceWarning}]) == [3]
    with pytest.raises(RuntimeWarning):
        feature.evaluate([{"warn": warnings.warn, "kind": RuntimeWarning}])
