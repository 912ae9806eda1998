"""The BIO and BIOES rules, as moves that the lattice forbids."""

from collections.abc import Sequence

import numpy as np

from oddsmith._algorithms.lattice import dead_end, viterbi
from oddsmith._algorithms.lattice_inputs import Potentials
from oddsmith._arrays import Codes, Flags, Floats
from oddsmith._data.sentences import Tag, Tags, place
from oddsmith._data.spans import Scheme, allowed_moves, first_violation, split_tags
from oddsmith._errors import DataError, OptionError, listing, quote
from oddsmith._progress import note


def choose_scheme(option: str | None, tags: Tags) -> Scheme | None:
    """Return the scheme to enforce. "auto" takes the one that the tags are named for, if they also obey it."""
    parts = split_tags(tags.names)
    if option is None or (option == "auto" and parts is None):
        return None
    if parts is None or option not in ("auto", parts.scheme):
        raise OptionError(f"the tags {listing(tags.names)} are not those of scheme={option!r}; try scheme='auto'")
    at = first_violation(parts, parts.scheme, tags.codes, tags.offsets)
    if at is None and (tags.codes < 0).any():
        at = _first_dead_end(tags, allowed_chain(tags.names, parts.scheme))
    if at is None:
        # Partly tagged sentences can name an I tag and never its B, so that the rules would leave no way to it.
        may_start, may_follow, _ = allowed_moves(parts, parts.scheme)
        is_reached = (may_start | may_follow[may_start].any(axis=0)).all()
        return parts.scheme if is_reached or option != "auto" else None
    tag = quote(tags.names[tags.codes[at]]) if tags.codes[at] >= 0 else None
    problem = f"the tag {tag} of {place(tags.offsets, at)} breaks the {parts.scheme.upper()} rules"
    if option != "auto":
        raise DataError(f"{problem}; correct it, or use scheme=None")
    note(f"{problem}, so they are not enforced")
    return None


def _first_dead_end(tags: Tags, allowed: Flags) -> int | None:
    """Return the first token that no path reaches, however the open tags before it are filled."""
    size = len(tags.names)
    chain, scores = (
        potentials(np.zeros(allowed.shape), allowed),
        forcing(np.zeros((size + 1, size)), np.arange(-1, size, dtype=np.int32)),
    )
    totals = viterbi(chain, scores, tags.offsets, tags.codes + 1)[1]
    if totals.min() > -np.inf:
        return None
    first, last = tags.offsets[totals.argmin() :][:2]
    return int(first) + dead_end(chain, scores[tags.codes[first:last] + 1])


def allowed_chain(names: Sequence[Tag], scheme: Scheme | None) -> Flags:
    """Return which of the (K + 2, K) transitions, starts and ends may be taken."""
    parts = split_tags(names) if scheme else None
    if parts is None or scheme is None:
        return np.ones((len(names) + 2, len(names)), np.bool_)
    may_start, may_follow, may_end = allowed_moves(parts, scheme)
    return np.vstack([may_follow, may_start, may_end])


def potentials(chain: Floats, allowed: Flags) -> Potentials:
    logs = np.where(allowed, chain, -np.inf)
    return Potentials(logs[-2], logs[:-2], logs[-1])


def forcing(scores: Floats, tags: Codes) -> Floats:
    """Return the scores with every other tag forbidden where a token's tag is not -1."""
    return np.where((tags[:, None] < 0) | (tags[:, None] == np.arange(scores.shape[1])), scores, -np.inf)
