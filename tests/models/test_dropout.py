import pytest
import torch

from reelcap.models.dropout import LARGE, Dropout


def test_a_large_mask_drops_its_share_keeps_the_mean_and_follows_torchs_seed():
    dropout, ones = Dropout(0.2), torch.ones(LARGE)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first)
    assert torch.equal(dropout.eval()(ones), ones)
