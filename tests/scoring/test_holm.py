import pytest

from rubricjudge.scoring.holm import holm


def test_p_values_are_stepped_down_and_keep_their_order():
    # Sorted, they are multiplied by 4, 3, 2 and 1; the last is lifted to the one before it.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1.0, 1.0]
    assert holm([]) == []


def test_tests_that_are_not_given_count_as_1():
    assert holm([0.01, 0.002], tests=5) == holm([0.01, 0.002, 1, 1, 1])[:2]
