import math

import pytest
import torch

from monitor.models.capsules import RoutedCapsules, exp_squash, log_odds, route, squash


@pytest.mark.parametrize(("function", "expected"), [(squash, 0.25 / 1.25), (exp_squash, 1 - math.exp(-0.25))])
def test_squash_keeps_the_direction_and_sets_the_length(function, expected):
    assert function(torch.tensor([0.3, 0.4])).tolist() == pytest.approx([0.6 * expected, 0.8 * expected])


@pytest.mark.parametrize("function", [squash, exp_squash])
def test_squash_of_zero_is_zero_and_has_a_gradient(function):
    capsule = torch.zeros(4, requires_grad=True)
    function(capsule).sum().backward()
    assert function(capsule).tolist() == [0, 0, 0, 0]
    assert capsule.grad.isfinite().all()


def test_routing_matches_a_worked_example():
    # Two children agree on the first parent and cancel out on the second. After an even first round the parents are
    # 1 and 0, squashed 0.5 and 0, so each child's logits become 0.5 and 0.
    votes = torch.tensor([[[[1.0], [1.0]], [[1.0], [-1.0]]]])
    assert route(votes, rounds=1).flatten().tolist() == [1, 0]
    assert route(votes, rounds=2).flatten().tolist() == pytest.approx([2 * math.exp(0.5) / (math.exp(0.5) + 1), 0])
    # The leak takes a third: the first parent is 2/3, squashed 4/13.
    assert route(votes, rounds=1, leaky=True).flatten().tolist() == pytest.approx([2 / 3, 0])
    share = math.exp(4 / 13) / (math.exp(4 / 13) + 2)
    assert route(votes, rounds=2, leaky=True).flatten().tolist() == pytest.approx([2 * share, 0])


@pytest.mark.parametrize("leaky", [False, True])
def test_padding_has_no_effect(leaky):
    torch.manual_seed(0)
    layer, children = RoutedCapsules(2, 8, 3, 16, leaky=leaky), torch.randn(4, 5, 2, 8)
    plain, padded = layer(children, torch.ones(4, 5)), torch.cat([children, torch.randn(4, 6, 2, 8)], 1)
    assert plain.shape == (4, 3, 16)
    torch.testing.assert_close(layer(padded, torch.tensor([[1.0] * 5 + [0.0] * 6] * 4)), plain)


@pytest.mark.parametrize("function", [squash, exp_squash])
def test_log_odds_are_those_of_the_squashed_lengths(function):
    capsules = torch.tensor([[[0.9, 1.2], [0.3, 0.4]]])
    present, absent = function(capsules).norm(dim=-1).logit()[0]
    assert log_odds(capsules, function).item() == pytest.approx((present - absent).item(), rel=1e-5)
