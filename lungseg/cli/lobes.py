"""The options that add the lobes, lung density and the anatomy to a study."""

import argparse
from dataclasses import asdict, replace

from lungseg.ct.density.thresholds import DensityThresholds
from lungseg.ct.lobes.anatomy import LOBES
from lungseg.study.study import Study

_LOBE_OPTIONS = ("missing_lobe", "laa", "haa", "aeration", "keep_masses")


def add_part_options(parser: argparse.ArgumentParser) -> None:
    usual = DensityThresholds()
    parser.add_argument(
        "--missing-lobe", choices=list(LOBES), action="append", help="a lobe that the patient lacks; repeat for more"
    )
    parser.add_argument("--laa", metavar="HU", type=int, help="a threshold of low attenuation beside -950 and -856")
    text = f"the range of high attenuation (default: {usual.haa_from_hu} {usual.haa_to_hu})"
    parser.add_argument("--haa", metavar="HU", type=int, nargs=2, help=text)
    limits = " ".join(map(str, usual.aeration_limits_hu))
    text = f"where normally, poorly and non-aerated lung begin (default: {limits})"
    parser.add_argument("--aeration", metavar="HU", type=int, nargs=3, help=text)
    text = "count what looks like tumour in the density, as a study of pneumonia should"
    parser.add_argument("--keep-masses", action="store_true", default=None, help=text)
    text = "add the heart, great vessels, oesophagus, spine, ribs, liver and body"
    parser.add_argument("--anatomy", action="store_true", help=text)


def has_lobe_options(args: argparse.Namespace) -> bool:
    return any(getattr(args, name) is not None for name in _LOBE_OPTIONS)


def thresholds_from(args: argparse.Namespace, start: DensityThresholds | None = None) -> DensityThresholds:
    """Return ``start``, or the usual thresholds, with those that the options set."""
    given = (args.laa, *(args.haa or [None] * 2), *(args.aeration or [None] * 3))
    start = start or DensityThresholds()
    return replace(start, **{name: hu for name, hu in zip(asdict(start), given, strict=True) if hu is not None})


def choose_for_lobes(study: Study, args: argparse.Namespace) -> None:
    """Give a study the options' choices. What no option sets stays as the study has it."""
    thresholds = thresholds_from(args, study.state.thresholds)
    study.choose(missing_lobes=args.missing_lobe, thresholds=thresholds, keep_masses=args.keep_masses)
