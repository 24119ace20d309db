import pytest
import torch

from kprobe.wire import kept_draws
from kprobe.wire.kept_draws import KeptDraws


@pytest.fixture(autouse=True)
def small_draws_count(monkeypatch):
    monkeypatch.setattr(kept_draws, "LEAST_ELEMENTS", 1000)


def construct(seed=1):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(50, 40)
    return [layer.weight, layer.bias, torch.randn(1001, dtype=torch.bfloat16), torch.rand(30, 40), torch.randn(3)]


def kept(folder):
    return sorted(each for each in folder.iterdir() if not each.suffix)


def test_kept_draws_and_those_after_them_are_pytorchs_own(tmp_path):
    for most_bytes in (0, 1 << 20, 0):
        with KeptDraws(str(tmp_path), most_bytes):
            drawn = construct(), construct(2)
        assert all(map(torch.equal, drawn[0] + drawn[1], construct() + construct(2)))
    assert len(kept(tmp_path)) == 6


def test_a_kept_draw_is_read_and_not_made_again(tmp_path):
    with KeptDraws(str(tmp_path), 1 << 20):
        construct()
    for file in kept(tmp_path):
        file.write_bytes(bytes(4) + file.read_bytes()[4:])
    with KeptDraws(str(tmp_path)):
        assert construct()[0][0, 0] == 0


def test_the_oldest_make_room(tmp_path):
    with KeptDraws(str(tmp_path), 20_000):
        for seed in range(4):
            construct(seed)
    assert 0 < sum(each.stat().st_size for each in kept(tmp_path)) <= 20_000 + torch.get_rng_state().nbytes
