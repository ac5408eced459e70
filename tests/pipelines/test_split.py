import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatesift import InputError
from hatesift.pipelines.training.split import LEFT_OUT, TEST, TRAIN, UNSET, VALIDATION, assign


def split(contents, strata, sides=None, seed=0):
    sides = np.full(len(contents), UNSET) if sides is None else np.array(sides)
    return assign(np.array(contents), np.array(strata), sides, shares=(0.1, 0.1), seed=seed)


@given(st.lists(st.integers(0, 60), max_size=200), st.integers(0, 9))
def test_duplicates_stay_on_one_side(repeats, seed):
    contents = np.array([*range(20), *repeats])
    sides = split(contents, contents % 3, seed=seed)
    assert set(sides) == {TRAIN, VALIDATION, TEST}
    assert all(len(set(sides[contents == content])) == 1 for content in contents)


def test_a_rare_label_has_its_share_of_each_side_and_the_seed_decides():
    strata = np.arange(1000) < 30
    sides = split(range(1000), strata)
    assert np.bincount(sides).tolist() == [800, 100, 100]
    assert np.bincount(sides[strata]).tolist() == [24, 3, 3]
    assert (sides == split(range(1000), strata)).all()
    assert (sides != split(range(1000), strata, seed=1)).any()


def test_the_datas_own_split_is_kept_and_validation_never_comes_from_its_test():
    sides = split(range(101), [0, 1] * 50 + [0], [TRAIN] * 80 + [TEST] * 20 + [LEFT_OUT])
    assert np.bincount(sides[:80]).tolist() == [72, 8]
    assert sides[80:].tolist() == [TEST] * 20 + [LEFT_OUT]


def test_too_few_posts_are_refused():
    with pytest.raises(InputError, match="Too few distinct posts"):
        split([7] * 50, [0] * 50)
