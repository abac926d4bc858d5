import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """These networks are too small to gain from threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)
