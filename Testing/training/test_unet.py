import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lungseg import InputError
from lungseg.imaging.metrics import dice
from lungseg.learning import unet
from lungseg.learning.unet import INPUT, Layer, UNet
from lungseg.modelfile import load_model, save_model
from training import convolution
from training.unet import Muon, TorchUNet, Trainer, initial_unet

INPUTS = ("grey", "noise")
EVERY_KIND = (
    Layer("full", "point", 4, INPUT),
    Layer("half", "down", 8, INPUT),
    Layer("half_conv", "conv", 8, "half", "half"),
    Layer("half_residual", "residual", 8, "half_conv"),
    Layer("full_up", "up", 4, "half_residual", "full"),
    Layer("output", "point", 2, "full_up"),
)


def blobs(rng, count):
    centres = rng.uniform(2, 5, (count, 1, 1, 1, 3))
    inside = np.linalg.norm(np.moveaxis(np.indices((8, 8, 8)), 0, -1) - centres, axis=-1) < 2.5
    volumes = inside[..., None] * [1, 0] + rng.normal(0, 0.3, (count, 8, 8, 8, 2))
    return torch.tensor(volumes, dtype=torch.float32), torch.tensor(inside).long()


@pytest.fixture(scope="module")
def trained():
    rng, network = np.random.default_rng(0), TorchUNet(initial_unet(INPUTS, EVERY_KIND))
    batches = (blobs(rng, 4) for _ in range(99))
    losses = (torch.nn.functional.cross_entropy(network(volumes).movedim(-1, 1), truth) for volumes, truth in batches)
    *_, last = Trainer(network, 60, 0.05, warm_up=5).run(losses)
    assert last.steps == 60
    return network


def test_a_network_trained_in_pytorch_finds_blobs_in_numpy_after_saving(trained, tmp_path):
    save_model(tmp_path / "toy.npz", "toy", trained.to_numpy().to_arrays(), {})
    loaded = UNet.from_arrays(load_model(tmp_path / "toy.npz", "toy")[0], INPUTS)
    volumes, truth = blobs(np.random.default_rng(1), 1)
    assert loaded.layers == EVERY_KIND
    assert dice(loaded.logits(volumes[0].numpy()).argmax(-1) > 0, truth[0].numpy() > 0) > 0.85


@settings(max_examples=15, derandomize=True, deadline=None)
@given(halves=st.tuples(*[st.integers(1, 9)] * 3), at_once=st.sampled_from([1, 2000, 10**6]))
def test_numpy_agrees_with_pytorch_on_any_size(trained, halves, at_once):
    volume = np.random.default_rng(0).standard_normal((*(2 * half for half in halves), 2), np.float32)
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(unet, "_BLOCK_VALUES", at_once)
        patch.setattr(unet, "_THREADED_VALUES", at_once)
        expected = trained(torch.from_numpy(volume)[None])[0].numpy()
        np.testing.assert_allclose(trained.to_numpy().logits(volume), expected, atol=1e-4)


def test_a_network_trained_on_other_inputs_is_refused():
    with pytest.raises(InputError, match=r"of \['grey', 'noise'\].*needs a 3D U-Net of \['noise', 'grey'\]"):
        UNet.from_arrays(initial_unet(INPUTS, EVERY_KIND).to_arrays(), INPUTS[::-1])


@settings(max_examples=10)
@given(tiles=st.tuples(*[st.integers(1, 3)] * 3))
def test_the_fast_convolution_has_the_values_and_gradients_of_pytorchs_own(tiles):
    torch.manual_seed(0)
    volume = torch.randn(*(4 * count for count in tiles), 3, requires_grad=True)
    matrix = torch.randn(27 * 3, 2, requires_grad=True)
    kernel = matrix.T.reshape(2, 3, 3, 3, 3).movedim(-1, 1)
    own = torch.nn.functional.conv3d(volume.movedim(-1, 0), kernel, padding=1).movedim(0, -1)
    results = [
        (each, *torch.autograd.grad(each.sin().sum(), (volume, matrix)))
        for each in (convolution.convolve(volume, matrix), own)
    ]
    torch.testing.assert_close(*results, atol=0.02, rtol=1e-3)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_muon_steps_as_pytorchs_own_does(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.ones(shape, requires_grad=True) for _ in range(2))
    optimisers = (
        Muon([{"params": [ours], "lr": 0.1}], 0.03),
        torch.optim.Muon([theirs], 0.1, 0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in torch.randn(3, *shape):
        ours.grad, theirs.grad = gradient, gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()
