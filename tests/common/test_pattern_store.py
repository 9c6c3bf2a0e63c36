import pickle

import numpy as np
from numpy.testing import assert_array_equal

from memistor._pattern_store import PatternStore


def make_rows(*values):
    return np.array(values, np.uint8)[:, np.newaxis]


def test_appending_reallocates_logarithmically_often():
    store = PatternStore(packed=make_rows(0), n_bits=8)
    reallocation_count = 0
    for value in range(1, 256):
        previous_store = store
        store = store.with_rows(make_rows(value))
        reallocation_count += not np.shares_memory(store.packed, previous_store.packed)
    assert_array_equal(store.packed, make_rows(*range(256)))
    assert reallocation_count == 8


def test_appending_twice_to_one_store_gives_independent_stores():
    store = PatternStore(packed=make_rows(1, 2), n_bits=8).with_rows(make_rows(3))
    first_branch = store.with_rows(make_rows(4))
    second_branch = store.copy().with_rows(make_rows(5))
    assert_array_equal(store.packed, make_rows(1, 2, 3))
    assert_array_equal(first_branch.packed, make_rows(1, 2, 3, 4))
    assert_array_equal(second_branch.packed, make_rows(1, 2, 3, 5))


def test_pickle_omits_spare_capacity_and_native_copy():
    store = PatternStore(packed=make_rows(1, 2), n_bits=8).with_rows(make_rows(3))
    assert store.native is store.native
    restored = pickle.loads(pickle.dumps(store))
    assert vars(restored).keys() == {"packed", "n_bits"}
    assert_array_equal(restored.with_rows(make_rows(4)).packed, make_rows(1, 2, 3, 4))
