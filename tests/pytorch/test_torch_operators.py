"""PyTorch's own samples of its operators, for results and gradients."""

import collections

import pytest


@pytest.mark.torch_sweep
def test_nine_in_ten_operators_pass_and_none_is_wrong():
    from torch_operators import OPERATORS, Verdict, judge  # It takes seconds.

    found = collections.defaultdict(dict)
    for name in OPERATORS:
        verdict, reason = judge(name)
        found[verdict][name] = reason
    passed, refused = found[Verdict.PASSES], found[Verdict.REFUSED]
    print(f"{len(passed)} pass, and {len(refused)} are refused: {', '.join(refused)}")
    assert not found[Verdict.WRONG]
    assert len(passed) >= 9 * len(refused)
