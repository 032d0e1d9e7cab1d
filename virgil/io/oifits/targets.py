"""Group the OI_TARGET entries of several files by star, and select one star."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import product, starmap

import numpy as np

from virgil.data.contents import Target, to_name_list
from virgil.errors import VirgilError

POINTING_TOLERANCE = 10.0  # arcsec
CATALOGUE_NAME = re.compile(
    r"(?P<catalogue>hd|hip|hr|sao|gj|gl|tyc|bd|cp?d|tic|kic|toi|mwc|iras|2massj?|gaia(e?dr\d)?|fkv)"
    r"-?0*(?P<number>[+-]?\d[\d.+-]*)[a-d]?"
)

TargetEntry = tuple[int, Target]  # (file index, target)
Star = list[TargetEntry]  # the entries that name one star
PointCounts = dict[TargetEntry, Counter[str]]  # usable points by observable


def normalize_name(name: str) -> str:
    """Return `name` without case, spaces, underscores, or hyphens between letters."""
    return re.sub(r"[\s_]+|(?<=[a-z])-(?=[a-z])", "", name.casefold())


def are_distinct_stars(name_a: str, name_b: str) -> bool:
    """Whether two normalised names differ in catalogue number or in component letter."""
    a, b = CATALOGUE_NAME.fullmatch(name_a), CATALOGUE_NAME.fullmatch(name_b)
    if a and b and a["catalogue"] == b["catalogue"] and a["number"] != b["number"]:
        return True
    return (
        name_a != name_b and name_a[:-1] == name_b[:-1] and {name_a[-1], name_b[-1]} <= set("abcd")
    )


def group_stars(entries: Collection[TargetEntry]) -> list[Star]:
    """Group entries with equal names, and aliases in single-target files with equal pointing."""

    star_ids = {normalize_name(target.name): normalize_name(target.name) for _, target in entries}
    names_in_file = Counter(file for file, _ in {(f, normalize_name(t.name)) for f, t in entries})
    single_targets = list({t: 0 for f, t in entries if names_in_file[f] == 1 and (t.ra or t.dec)})
    if len(star_ids) > 1 and single_targets:
        names = [normalize_name(target.name) for target in single_targets]
        pairs = set()
        for index, distance in enumerate(_iterate_separations(single_targets)):
            neighbors = np.flatnonzero(distance <= POINTING_TOLERANCE)
            pairs |= {(distance[k], names[k], names[index]) for k in neighbors}
        # Merge the closest pairs first, so that an alias joins the nearer of two neighbours.
        for _, name_a, name_b in sorted(pairs):
            keys = star_ids[name_a], star_ids[name_b]
            if keys[0] != keys[1]:
                members = ([name for name in star_ids if star_ids[name] == key] for key in keys)
                if not any(starmap(are_distinct_stars, product(*members))):
                    star_ids = {
                        name: keys[0] if key in keys else key for name, key in star_ids.items()
                    }
    stars: dict[str, Star] = {}
    for entry in entries:
        stars.setdefault(star_ids[normalize_name(entry[1].name)], []).append(entry)
    return list(stars.values())


def find_usable_stars(counts: PointCounts) -> list[Star]:
    """Return the stars with a usable point, else the first star, whose audit gives the reasons."""
    stars = group_stars(counts)
    return [star for star in stars if any(counts[entry].total() for entry in star)] or stars[:1]


def get_spellings(star: Iterable[TargetEntry]) -> list[str]:
    """Return the spellings of a star's name, the most frequent first."""
    return [name for name, _ in Counter(target.name for _, target in star).most_common()]


def select_star(counts: PointCounts, requested_names: str | Iterable[str] | None) -> Star:
    """Return the entries of the requested stars, or of the only star if none is requested."""
    if requested_names is None:
        stars = find_usable_stars(counts)
        if len(stars) > 1:
            raise VirgilError(
                f"The data contain {len(stars)} targets. Choose one with target=, pass a list of "
                "names that are one star, or use OIData.split_targets:\n"
                + _format_targets(stars, counts)
            )
        return stars[0]
    stars = group_stars(counts)
    entries: Star = []
    for name in to_name_list(requested_names):
        matches = [
            s for s in stars if normalize_name(name) in map(normalize_name, get_spellings(s))
        ]
        if not matches:
            raise VirgilError(
                f"Unknown target {name!r}. The targets with these observables "
                f"are:\n{_format_targets(stars, counts)}"
            )
        entries += [entry for entry in matches[0] if entry not in entries]
    if not entries:
        raise VirgilError("target must not be empty.")
    return entries


def _format_targets(stars: list[Star], counts: PointCounts) -> str:
    targets = [star[0][1] for star in stars]
    lines = []
    for star, target, distance in zip(stars, targets, _iterate_separations(targets), strict=True):
        total = sum((counts[entry] for entry in star), Counter[str]())
        points = ", ".join(f"{count:,} {name}" for name, count in total.items())
        lines.append(f"  {' = '.join(get_spellings(star))}: {points or 'no usable point'}")
        if np.any(distance <= POINTING_TOLERANCE) and (target.ra or target.dec):
            lines[-1] += f" ({distance.min():.0f} arcsec from {targets[distance.argmin()].name})"
    return "\n".join(lines)


def _iterate_separations(targets: list[Target]) -> Iterator[np.ndarray]:
    """Yield each target's small angular separations (arcsec) from the earlier targets."""
    ra, dec = np.radians([[t.ra for t in targets], [t.dec for t in targets]])
    directions = np.c_[np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
    for index, direction in enumerate(directions):
        yield np.degrees(np.linalg.norm(directions[:index] - direction, axis=1)) * 3600
