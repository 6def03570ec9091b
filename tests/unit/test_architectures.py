"""The shapes that the papers give."""

import pytest
import torch

from monitor.models import architectures
from monitor.models.description import ARCHITECTURES, OVER_WORDS, Description, EncoderShape

SHAPE = EncoderShape(vocabulary=50, positions=384, width=768, inner=32, heads=2, layers=1)
IDS = torch.tensor([[1, *range(5, 35), 2], [1, 7, 8, 2] + [0] * 28])


def build(name, classes=("suicide",)):
    torch.manual_seed(0)
    parts = {"words": 50} if name in OVER_WORDS else {"encoder": SHAPE}
    return architectures.build(Description(architecture=name, language="en", classes=classes, **parts)).eval()


def shapes(network):
    """What each part puts out for one text."""
    seen = {}
    for name, part in network.named_modules():
        part.register_forward_hook(lambda _part, _given, out, name=name: seen.update({name: out}))
    network(IDS, IDS != 0)
    return {name: tuple(out.shape[1:]) for name, out in seen.items() if torch.is_tensor(out)}


def test_pgcapsnet():
    found = shapes(network := build("pgcapsnet"))
    assert found["vectors"] == (40, 50)
    assert network.convolution.weight.shape == (256, 1, 9, 9)
    assert found["convolution"] == (256, 32, 42)
    assert found["primary"] == (12, 17, 32, 8)
    assert found["classes"] == (2, 16)
    assert not network.vectors(IDS)[1, 3:].any()


def test_multiscale_capsnet():
    found = shapes(network := build("multiscale-capsnet"))
    assert [branch.convolution.kernel_size for branch in network.head.branches] == [(3, 3), (4, 4), (5, 5)]
    assert found["head.branches.0.convolution"] == (128, 26, 26)
    assert found["head.branches.0.primary"] == (9, 9, 32, 8)  # 2,592 capsules
    assert found["head.branches.0.middle"] == (3, 3, 16, 8)  # 144
    assert all(branch.classes.leaky for branch in network.head.branches)


def test_bilstm_capsnet():
    found = shapes(network := build("bilstm-capsnet", tuple(f"emotion:{n}" for n in range(7))))
    assert [tuple(one.weight.shape) for one in network.convolutions] == [(128, 100, width) for width in (3, 4, 5)]
    assert found["primary"] == (32, 8, 16)
    assert (network.window, network.context.hidden_size, network.context.bidirectional) == (100, 128, True)
    assert network(IDS, IDS != 0).sigmoid().sum(1).tolist() == pytest.approx([1, 1])  # a softmax


def test_bert_mrn():
    network, states = build("bert-mrn"), torch.randn(1, 6, 768)
    assert len({head.kernel_size for head in network.heads}) == 3
    assert shapes(network)["dense"] == (1,)
    for weight in network.heads.parameters():
        weight.data.zero_()
    assert torch.equal(network.residuals(states), states.repeat(1, 1, 3))  # each head keeps its input


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_neither_padding_nor_neighbours_move_a_logit(name):
    network, short = build(name), IDS[1:, :8]
    torch.testing.assert_close(network(IDS, IDS != 0)[1:], network(short, short != 0), atol=1e-4, rtol=1e-3)
