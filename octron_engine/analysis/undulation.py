"""The rhythms of a swinging head and a bending body: arrays in, arrays out."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import signal
from scipy.ndimage import gaussian_filter1d, median_filter

# The paper's values at its 7 frames a second, as times and frequencies.
ENVELOPE_SMOOTHING_S = 4 / 7
OVERLAP = 200 / 280
SPECTRUM_SMOOTHING_HZ = 3 / 40
SHORTEST_S = 2.0
LOWEST_HZ, LOWEST_WAVE_HZ = 0.2, 0.1
PROMINENCE = 0.5  # In log₁₀ power: about threefold.


def swing(heading_deg: np.ndarray, rate: float, window_s: float) -> np.ndarray:
    """An evenly sampled heading, unwrapped, less its running median."""
    unwrapped = np.unwrap(heading_deg, period=360)
    reach = min(round(window_s * rate / 2), len(unwrapped) - 1)
    padded = np.pad(unwrapped, reach, "reflect", reflect_type="odd")  # A steady turn carries on past the ends.
    return np.asarray(unwrapped - median_filter(padded, 2 * reach + 1)[reach : reach + len(unwrapped)])


def around(swinging: np.ndarray, rate: float, peak_hz: float) -> np.ndarray:
    """Only what lies within 30% of the peak's frequency, so that turning does not drown the rhythm."""
    band = signal.butter(2, (0.7 * peak_hz, min(1.3 * peak_hz, 0.49 * rate)), "bandpass", fs=rate, output="sos")
    return np.asarray(signal.sosfiltfilt(band, swinging, padlen=min(len(swinging) - 1, round(3 * rate / peak_hz))))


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


def peak_frequency(frequencies: np.ndarray, power: np.ndarray, lowest_hz: float = LOWEST_HZ) -> float:
    """The strongest peak that FOOOF finds above the aperiodic background; NaN if none stands out threefold."""
    with warnings.catch_warnings(record=True):
        from fooof import FOOOF

        band = (frequencies >= lowest_hz) & (frequencies <= 0.95 * frequencies[-1])
        if band.sum() < 8 or not (power[band] > 0).all():
            return np.nan
        model = FOOOF((0.15, max(2, frequencies[-1] / 10)), max_n_peaks=4, min_peak_height=PROMINENCE, verbose=False)
        model.fit(frequencies[band], power[band])
    # Detrending leaves a broad hump that FOOOF also fits. A rhythm has a trough on both sides.
    summits = frequencies[band][signal.find_peaks(np.log10(power[band]), prominence=PROMINENCE)[0]]
    found = model.peak_params_.tolist() if model.has_model else []
    real = [
        (height, centre)
        for centre, height, width in found
        if (np.abs(summits - centre) < min(width / 2, 0.15 * centre)).any()
    ]
    return float(max(real)[1]) if real else np.nan


def wave_frequency(bends: Sequence[np.ndarray], rate: float, segment_s: float) -> float:
    """The peak of stretches of the body's bend. It needs no detrending, so slower rhythms show than in the swing."""
    seconds = np.array(list(map(len, bends))) / rate
    lowest = max(LOWEST_WAVE_HZ, 2 / min(np.average(seconds, weights=seconds), segment_s))
    return peak_frequency(*spectrum(bends, rate, segment_s), float(lowest))
