"""Training the networks of the outline model for a given time, while other processes make their examples."""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lungseg.learning.unet import INPUT, UNet
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.tissue_map import CHEST_CHANNELS
from training.feed import Feed, mapped
from training.nodules.batches import Packed, packed
from training.nodules.examples import Scene
from training.nodules.hosts import Host, training_hosts
from training.nodules.network import batch_losses, untrained_network
from training.nodules.painted import CENTRAL_TUMOURS, painted_lesion
from training.nodules.scenes import Stock
from training.nodules.sources import Sources
from training.painting.noise import Random, one_of
from training.painting.shapes import cancer_shapes
from training.unet import TorchUNet, Trainer, best_device

_DECAY, _PAIRS_A_DELIVERY = 0.08, 48
_SHARED = ("encode1_0", "encode1_1", "down2", "encode2_0", "encode2_1", "encode2_2")
"""These layers of the mass network stay the prompt network's, which makes the file smaller and the training faster."""
_MASS_RATE, _MASS_PAIRS, _VIEWS_OF_A_TUMOUR = 0.0007, 3, 6


def train_prompt_networks(options: argparse.Namespace) -> Iterator[OutlineModel]:
    """Train one network without the held-out patients, and go on from it with all patients for a second one."""
    deadline, sources = time.monotonic() + options.seconds, Sources.read(options.data, options.workers)
    rng = np.random.default_rng(options.seed)

    def trained(start: UNet, stock: Stock, share: float, rate: float) -> Iterator[UNet]:
        with Feed(partial(_new_pairs, stock), options.workers, int(rng.integers(2**31))) as feed:
            network, seconds = TorchUNet(start).to(best_device()), max(share * (deadline - time.monotonic()), 1)
            trainer = Trainer(network, math.inf, rate, _DECAY, warm_up=100, seconds=seconds)
            yield from (each.network for each in trainer.run(batch_losses(network, feed, options.pairs, rng)))

    first = start = OutlineModel.load(options.start).networks[0] if options.start else untrained_network()
    if options.last_share < 1:
        for first in trained(start, Stock(sources.without_held_out()), 1 - options.last_share, options.rate):
            yield OutlineModel((first,))
    if options.last_share > 0:
        yield from (OutlineModel((first, last)) for last in trained(first, Stock(sources), 1, options.rate / 2))


def _new_pairs(stock: Stock, rng: Random) -> Packed:
    return packed([example for _ in range(_PAIRS_A_DELIVERY) for example in stock.draw(rng)])


def train_mass_network(options: argparse.Namespace, model: OutlineModel) -> Iterator[OutlineModel]:
    """Go on from the model's mass network, or from its last prompt network, which is also shown the tissue map."""
    hosts = mapped(Host.read, training_hosts(options.data), options.workers)
    shapes = cancer_shapes(options.data / "masses")

    def views(rng: Random) -> Packed:
        while not (painted := painted_lesion(one_of(hosts, rng), CENTRAL_TUMOURS, shapes, rng)):
            pass
        scene = replace(Scene.of(painted.case), tissues=painted.tissues, presence_weight=0.0)
        return packed([scene.example(scene.random_stretch(rng), rng) for _ in range(_VIEWS_OF_A_TUMOUR)])

    with Feed(views, options.workers, options.seed) as feed:
        network = TorchUNet(model.mass_network or _with_chest_inputs(model.networks[-1])).to(best_device())
        for layer, matrix, bias in zip(network.layers, network.weights, network.biases, strict=True):
            matrix.requires_grad = bias.requires_grad = layer.name not in _SHARED
        losses = batch_losses(network, feed, _MASS_PAIRS, np.random.default_rng(options.seed))
        for checkpoint in Trainer(network, options.steps, _MASS_RATE).run(losses):
            yield replace(model, mass_network=checkpoint.network)


def _with_chest_inputs(network: UNet) -> UNet:
    """Return a network that takes the further channels, and as yet ignores them."""
    weights = dict(network.weights)
    for layer in (each for each in network.layers if each.source == INPUT):
        taps = weights[layer.name].reshape(-1, len(network.inputs), layer.channels)
        weights[layer.name] = np.pad(taps, ((0, 0), (0, len(CHEST_CHANNELS)), (0, 0))).reshape(-1, layer.channels)
    return UNet((*network.inputs, *CHEST_CHANNELS), network.layers, weights)
