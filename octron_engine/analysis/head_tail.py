"""Which end of each midline is the head: arrays in, arrays out. Rows are by individual, then time."""

import numpy as np
from scipy.special import expit

from octron_engine.core.viterbi import odds_of_yes

CONTINUITY = 60.0  # Log-odds against turning end over end between two frames that clearly line up.
EVIDENCE_A_SECOND = 4.0  # Log-odds that a second of clear looks gives; frames are far from independent.
SLENDER = 10  # A body over this many half-widths long can lie against itself.
TRAVEL_SPEED = 0.5  # Body lengths a second at which travel counts in full.


def lengths(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(points, axis=1), axis=2).sum(axis=1)


def is_coiled(points: np.ndarray, widths: np.ndarray, looped: np.ndarray, who: np.ndarray) -> np.ndarray:
    """A slender body that encloses a hole, or whose midline is short because two parts of it lie side by side."""
    coiled, length, widest = np.zeros(len(points), bool), lengths(points), widths.max(axis=1)
    for own in (who == one for one in np.unique(who)):
        usual = own & ~looped if (own & ~looped).any() else own
        typical, width = np.quantile(length[usual], 0.6), np.quantile(widest[usual], 0.4)
        if typical > SLENDER * width:
            short, wide = length / typical, widest / max(width, 1e-9)  # The shorter it is, the less widening is needed.
            folded = (short < 0.88) & (wide > 1.3) | (short < 0.75) & (wide > 1.15)
            coiled[own] = (looped | folded)[own]
    return coiled


def _alignment(points: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """For each row after the first: 1 if it runs the same way as the one before, −1 if reversed, 0 if unclear."""
    centred = points[:, ::4] - points.mean(axis=1, keepdims=True)
    same = np.linalg.norm(centred[1:] - centred[:-1], axis=2).mean(axis=1)
    turned = np.linalg.norm(centred[1:] - centred[:-1, ::-1], axis=2).mean(axis=1)
    clarity = (turned - same) / np.maximum(turned + same, 1e-9)
    return joined * np.sign(clarity) * np.clip((np.abs(clarity) - 0.25) / 0.5, 0, 1)


def chance_reversed(
    points: np.ndarray, profiles: np.ndarray, velocity: np.ndarray, joined: np.ndarray, duration: np.ndarray
) -> np.ndarray:
    """The chance that each midline runs from tail to head, for animals of one kind.

    `profiles` is (n, k, points): width first, then anything else measured along the body. `joined` (n − 1) says
    whether a row follows the one before with no gap. What tells the ends apart is learnt from these animals; the head
    is then the end that leads or, if neither does, the thicker.
    """
    half, length = points.shape[1] // 2, np.maximum(lengths(points), 1)
    axis = points[:, 0] - points[:, -1]
    axis /= np.maximum(np.linalg.norm(axis, axis=1, keepdims=True), 1e-9)
    forwards = (velocity * axis).sum(axis=1) / length
    lopsided = (profiles - profiles[..., ::-1])[..., :half].reshape(len(points), -1, 2).mean(axis=2)
    features = np.column_stack([lopsided, np.clip(forwards / TRAVEL_SPEED, -1, 1)])

    alignment = _alignment(points, joined)
    sign = np.concatenate([[1], np.cumprod(np.where(alignment < 0, -1, 1))])
    run = np.concatenate([[0], np.cumsum(np.abs(alignment) < 0.5)])
    features *= sign[:, None]
    seconds = np.bincount(run, duration)
    means = np.stack([np.bincount(run, column * duration) for column in features.T], axis=1) / seconds[:, None]
    # A feature counts for as much as it is steady within runs, where the two ends are known to stay apart.
    noise = np.sqrt(np.mean((features - means[run]) ** 2, axis=0) + 0.05 * np.mean(features**2, axis=0) + 1e-12)
    noise[-1] = max(noise[-1], 0.3)
    _, strengths, directions = np.linalg.svd(means / noise * np.sqrt(seconds)[:, None], full_matrices=False)
    typical = max(strengths[0] / np.sqrt(seconds.sum()), 1e-9)
    evidence = np.clip(features / noise @ directions[0] / typical, -1.5, 1.5) * min(typical, 2)

    odds = odds_of_yes(EVIDENCE_A_SECOND * evidence * duration, CONTINUITY * np.abs(alignment))
    facing = np.where(odds > 0, -sign, sign)
    travelled, roamed = (facing * forwards) @ duration, np.hypot(*velocity.T) / length @ duration
    thicker = facing @ lopsided[:, : half // 4].sum(axis=1)
    backwards = travelled < 0 if abs(travelled) > max(1, 0.3 * roamed) else thicker < 0
    return np.asarray(expit(odds * sign * (-1 if backwards else 1)))
