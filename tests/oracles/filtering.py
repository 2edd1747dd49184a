import numpy as np
from scipy import fft, signal

FILTER = signal.butter(4, 4000, analog=True)


def through_4_khz(samples, rate_hz):
    """(..., sample, channel) through an analogue Butterworth filter, then sampled at 20 kHz.

    The filter comes first, as in a recorder, or ringing at 90 kHz would fold into the result.
    """
    count = samples.shape[-2]
    size = fft.next_fast_len(count + round(0.002 * rate_hz))
    _, response = signal.freqs(*FILTER, np.fft.rfftfreq(size, 1 / rate_hz))
    filtered = fft.irfft(fft.rfft(samples, size, axis=-2) * response[:, None], size, axis=-2)
    return filtered[..., : count : round(rate_hz / 20e3), :]
