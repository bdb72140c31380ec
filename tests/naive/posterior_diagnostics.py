"""Split R-hat and the effective sample size on ranks, by plain sums. Values are [chain][draw]."""

from statistics import NormalDist, mean, median, variance


def normal_halves(chains):
    half = len(chains[0]) // 2
    halves = [part for chain in chains for part in (chain[:half], chain[half : 2 * half])]
    pooled = [value for part in halves for value in part]

    def score(value):
        rank = sum(each < value for each in pooled) + (pooled.count(value) + 1) / 2
        return NormalDist().inv_cdf((rank - 3 / 8) / (len(pooled) + 1 / 4))

    return [[score(value) for value in part] for part in halves]


def variances(halves):
    within, length = mean(map(variance, halves)), len(halves[0])
    return within, within * (length - 1) / length + variance(map(mean, halves))


def r_hat(chains):
    middle = median(value for chain in chains for value in chain)
    folded = [[round(abs(value - middle), 9) for value in chain] for chain in chains]
    pairs = [variances(normal_halves(each)) for each in (chains, folded)]
    return max(1, *((pooled / within) ** 0.5 for within, pooled in pairs))


def effective_size(chains):
    halves = normal_halves(chains)
    (within, pooled), length = variances(halves), len(halves[0])
    centred = [[value - mean(part) for value in part] for part in halves]

    def correlation(lag):
        sums = (sum(part[i] * part[i + lag] for i in range(length - lag)) for part in centred)
        return 1 - (within - mean(sums) / (length - 1)) / pooled

    time, least = -1, float("inf")
    for lag in range(0, length - 1, 2):
        least = min(least, correlation(lag) + correlation(lag + 1))
        if least < 0:
            break
        time += 2 * least
    return len(halves) * length / max(time, 1)
