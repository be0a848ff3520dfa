"""The rhythms of a swinging head and a bending body: arrays in, arrays out."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal, stats
from scipy.ndimage import gaussian_filter1d, median_filter

from octron_engine.core.intervals import runs

# The paper's values at its 7 frames a second, as times and frequencies.
ENVELOPE_SMOOTHING_S = 4 / 7
OVERLAP = 200 / 280
SPECTRUM_SMOOTHING_HZ = 3 / 40
SHORTEST_S = 2.0
LOWEST_HZ, LOWEST_WAVE_HZ = 0.2, 0.1
PROMINENCE = 0.5  # In log₁₀ power: about threefold.
LONGEST_GAP_S, LONGEST_GAP_FRAMES = 0.5, 3  # An angle is taken on the line across a gap that is within either.
LEAST_SEEN = (
    0.7  # Of a run's frames. With fewer, as when every third is missing, a faster rhythm shows as a slower one.
)
LEAST_CYCLES = 2  # In a stretch of the usual length. Fewer cannot be told from one turn and its return.
LEAST_DEG = 0.5  # A smaller amplitude is rounding, or an outline that moves across the pixels.
FALSE_ALARM = 1e-8  # Nominally, the chance that noise has a peak. With a noisy background it is nearer 1 in 1,000.
ROUNDING = 1e-6  # Of the highest power. Less is left by the window and by rounding, and is no background.
HANN = 2  # The Hann window makes this many neighbouring frequencies of a segment as good as one.
AS_CLEAR = 0.5  # A peak with this share of another's contrast is about as clear: backgrounds are that uncertain.
BROAD = 1.3  # A peak this many times as wide as a pure sine's is of a rhythm whose frequency varies.
HARMONICS = np.array([2, 3])  # A wave that is not a sine has its next peak at one of these multiples of its frequency.


def swing(heading_deg: np.ndarray, rate: float, window_s: float) -> np.ndarray:
    """An evenly sampled heading, unwrapped, less its running median."""
    unwrapped = np.unwrap(heading_deg, period=360)
    reach = min(round(window_s * rate / 2), len(unwrapped) - 1)
    padded = np.pad(unwrapped, reach, "reflect", reflect_type="odd")  # A steady turn carries on past the ends.
    return np.asarray(unwrapped - median_filter(padded, 2 * reach + 1)[reach : reach + len(unwrapped)])


def around(angle: np.ndarray, rate: float, peak_hz: float) -> np.ndarray:
    """Only what lies within 30% of the peak's frequency, so that turning does not drown the rhythm."""
    band = signal.butter(2, (0.7 * peak_hz, min(1.3 * peak_hz, 0.49 * rate)), "bandpass", fs=rate, output="sos")
    return np.asarray(signal.sosfiltfilt(band, angle, padlen=min(len(angle) - 1, round(3 * rate / peak_hz))))


def envelope(swinging: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Amplitude and frequency at each sample, by the Hilbert transform."""
    analytic = signal.hilbert(swinging)
    frequency = np.gradient(np.unwrap(np.angle(analytic))) * rate / (2 * np.pi)
    sigma = ENVELOPE_SMOOTHING_S * rate
    return gaussian_filter1d(np.abs(analytic), sigma), gaussian_filter1d(frequency, sigma)


def spectrum(stretches: Sequence[np.ndarray], rate: float, segment_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and the smoothed Welch density, averaged over stretches by their length."""
    size = round(segment_s * rate)
    densities = []
    for stretch in stretches:
        each = min(size, len(stretch))
        frequencies, density = signal.welch(stretch, rate, nperseg=each, noverlap=int(OVERLAP * each), nfft=size)
        densities.append(density)
    mean = np.average(densities, axis=0, weights=list(map(len, stretches)))
    return frequencies, gaussian_filter1d(mean, SPECTRUM_SMOOTHING_HZ * segment_s)


class _Peak(NamedTuple):
    """`strength` is the angle's own power there, and `contrast` how many times its background it is."""

    strength: float
    contrast: float
    hz: float


def peak_frequency(
    frequencies: np.ndarray,
    power: np.ndarray,
    lowest_hz: float = LOWEST_HZ,
    seconds: tuple[float, float] = (40, 40),
    gain: np.ndarray | float = 1,
) -> float:
    """The main rhythm in a `spectrum`; NaN if none stands out from the noise, or it is only an overtone or an alias.

    `seconds` are the length of a usual segment and of all the stretches. `gain` is the factor by which a filter has
    changed the angle's power at each frequency.
    """
    step, highest, (segment_s, total_s) = frequencies[1], frequencies[-1], seconds
    smoothing_hz = 2 * np.sqrt(np.pi) * SPECTRUM_SMOOTHING_HZ
    band_hz = np.hypot(smoothing_hz, HANN / segment_s)
    # Each value of a spectrum of noise is its background times χ² / n, with about this n.
    freedom = 2 * np.hypot(total_s * smoothing_hz / HANN, total_s / segment_s)
    by_chance = stats.chi2.isf(FALSE_ALARM * band_hz / highest, freedom) / stats.chi2.median(freedom)
    strength, summits = power / gain, _summits(power)
    peaks = [
        _Peak(strength[at], _contrast(power, at, max(round(band_hz / step), 1)), _centre(frequencies, power, at))
        for at in summits[np.sqrt(2 * strength[summits] * band_hz) >= LEAST_DEG]
    ]
    within = [own for own in peaks if lowest_hz - step / 2 <= own.hz <= 0.95 * highest]
    if not (clear := [own for own in within if own.contrast > by_chance]):
        return np.nan

    def is_harmonic(peak: _Peak, of: _Peak) -> bool:
        folded = highest - np.abs(HARMONICS * of.hz % (2 * highest) - highest)  # As sampling shows them.
        return peak is not of and bool((np.abs(folded - peak.hz) < max(band_hz / 2, 0.1 * of.hz)).any())

    main = max(clear)
    if not any(is_harmonic(own, main) for own in clear):  # Then it may be a slow weaving, under a faster beat.
        beats = [own for own in clear if own.hz > main.hz and own.contrast > AS_CLEAR * main.contrast]
        if any(is_harmonic(own, main) for own in peaks):  # Its first overtone may be unclear, and a later one clear.
            beats = [own for own in beats if abs(math.remainder(own.hz, main.hz)) > 0.15 * main.hz]
        main = max(beats, default=main)
    rivals = [own for own in peaks if own not in within or own.contrast > AS_CLEAR * main.contrast]
    overtone = any(own.strength > main.strength and is_harmonic(main, own) for own in rivals)
    return np.nan if overtone or (strength[frequencies > main.hz + band_hz] > main.strength).any() else main.hz


def _contrast(power: np.ndarray, summit: int, width: int) -> float:
    """How many times a summit is the level of its two sides, which start `width` values away."""
    reach, mirrored = max(round(0.75 * summit), 4 * width), np.pad(power, (0, width + 1), "reflect")
    sides = power[max(summit - reach, 0) : max(summit - width, 1)], mirrored[summit + width : summit + reach + 1]
    return float(power[summit] / max(np.mean([np.median(side) for side in sides]), ROUNDING * power.max()))


def _summits(power: np.ndarray) -> np.ndarray:
    return np.asarray(signal.find_peaks(np.log10(np.maximum(power, 1e-12)), prominence=PROMINENCE)[0])


def _top(power: np.ndarray, summit: int) -> slice:
    """Where a peak is above half its height."""
    first, last = next(span for span in runs(power >= power[summit] / 2) if span[1] >= summit)
    return slice(first, last + 1)


def _centre(frequencies: np.ndarray, power: np.ndarray, summit: int) -> float:
    top = _top(power, summit)
    return float(np.average(frequencies[top], weights=power[top] - power[summit] / 2))


def wave_frequency(
    angles: Sequence[np.ndarray], rate: float, segment_s: float, lowest_hz: float = LOWEST_WAVE_HZ
) -> float:
    """The rhythm of evenly sampled stretches of an unwrapped angle, or NaN.

    It is sought in the angle's changes from frame to frame, in which wandering is flat noise. Taking off a running
    median would instead leave a hump, and give a slow swing harmonics that it does not have.
    """
    lengths = np.array(list(map(len, angles))) / rate
    usual = min(float(np.average(lengths, weights=lengths)), segment_s)
    frequencies, power = spectrum([np.diff(own) for own in angles], rate, segment_s)
    gain = (2 * np.sin(np.pi * np.maximum(frequencies, frequencies[1]) / rate)) ** 2
    peak = peak_frequency(frequencies, power, max(lowest_hz, LEAST_CYCLES / usual), (usual, lengths.sum()), gain)
    pure_hz = np.hypot(2.355 * SPECTRUM_SMOOTHING_HZ, 1.44 / usual)  # A sine's width at half height, by both blurs.
    if np.isnan(peak) or np.ptp(frequencies[_top(power, round(peak / frequencies[1]))]) < BROAD * pure_hz:
        return peak
    # Changes weigh the faster side of a broad peak more, so its place is read from the spectrum of the angle itself.
    plain = spectrum([signal.detrend(own) for own in angles], rate, segment_s)[1]
    centres = [_centre(frequencies, plain, at) for at in _summits(plain) if abs(frequencies[at] - peak) < 0.25 * peak]
    return min(centres, key=lambda centre: abs(centre - peak), default=np.nan)


def fitted_frequency(frequencies: np.ndarray, power: np.ndarray, peak_hz: float) -> float:
    """As in the paper, the centre that FOOOF fits to a peak. Where it fits none, the peak stays as it is."""
    with warnings.catch_warnings(record=True):
        from fooof import FOOOF

        band = (frequencies >= LOWEST_HZ) & (frequencies <= 0.95 * frequencies[-1])
        if np.isnan(peak_hz) or band.sum() < 8 or not (power[band] > 0).all():
            return peak_hz
        model = FOOOF((0.15, max(2, frequencies[-1] / 10)), max_n_peaks=4, min_peak_height=PROMINENCE, verbose=False)
        model.fit(frequencies[band], power[band])
    found = model.peak_params_.tolist() if model.has_model else []
    same = [(height, centre) for centre, height, _ in found if abs(centre - peak_hz) < 0.05 * peak_hz]
    return float(max(same)[1]) if same else peak_hz
