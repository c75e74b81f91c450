"""The numbers that others have published, by the labels of `plots.style`."""

#: Abid and San, Table 1: the mean and the standard deviation of the relative L2 error.
SIMR_NO_ERRORS = {
    "Bicubic": (0.9022,),
    "FNO": (0.3813, 0.1129),
    "EDSR": (0.3517, 0.1051),
    "LapSRN": (0.2879, 0.1074),
    "SIMR-NO": (0.2604, 0.0980),
}
#: The abstract: the share by which SIMR-NO's error is lower. Table 1 would give 0.096 for LapSRN.
SIMR_NO_GAINS = {"FNO": 0.317, "EDSR": 0.260, "LapSRN": 0.093}
#: Section 6.1: the lower quartile, the median and the upper quartile.
SIMR_NO_QUARTILES = {
    "FNO": (0.3195, 0.3634, 0.4153),
    "EDSR": (0.2799, 0.3274, 0.3960),
    "LapSRN": (0.2159, 0.2629, 0.3172),
    "SIMR-NO": (0.1990, 0.2383, 0.3010),
}


def _case(*rows: tuple[float, float, float, float]) -> dict[str, dict[str, float]]:
    keys = ("mse", "ssim", "psnr", "rel_l2")
    return {
        name: dict(zip(keys, row, strict=True))
        for name, row in zip(SIMR_NO_QUARTILES, rows, strict=True)
    }


#: Tables 2, 3 and 4: the best, the representative and the challenging case.
SIMR_NO_CASES = (
    _case(
        (0.2320, 0.7691, 25.07, 0.2449),
        (0.1686, 0.7991, 26.46, 0.2088),
        (0.1276, 0.8644, 27.67, 0.1816),
        (0.0604, 0.9025, 30.92, 0.1249),
    ),
    _case(
        (0.6890, 0.6367, 21.62, 0.3615),
        (0.6718, 0.6717, 21.73, 0.3569),
        (0.3637, 0.7981, 24.40, 0.2626),
        (0.2176, 0.8396, 26.63, 0.2032),
    ),
    _case(
        (1.1558, 0.5474, 19.16, 0.4505),
        (0.9917, 0.5863, 19.82, 0.4173),
        (0.7805, 0.6624, 20.86, 0.3702),
        (0.4805, 0.7453, 22.97, 0.2905),
    ),
)
#: Shu, Li and Farimani's task on their files, with 1,024 sensors: the mean of each frame's RMSE.
#: The last three methods draw one sample. All are from a third party's rerun, not a paper:
#: k-cp/MSc-Project-Diffusion-Model at 7cb1719, SI_README.md, sections 7.1 and 7.2.
RE1000_RMSE = {
    "Nearest sensor": 2.370,
    "Diffusion model (Shu et al.)": 1.892,
    "Diffusion posterior sampling": 1.877,
    "Stochastic interpolant": 1.179,
}
RE1000_DEVIATION, RE1000_KURTOSIS = 4.763, 0.332
#: Section 0 of the same: the time to train the last of them on one GPU.
RE1000_GPU_HOURS = 15
#: Kelshaw, Rigas and Magri, section 4.2: the mean relative L2 error.
PICNN_ERRORS = {"Bilinear": (0.2091,), "Bicubic": (0.1717,), "PI-CNN, as published": (0.0872,)}
#: For each task of `simr benchmark`: what to call its column of published values, and that column.
COLUMNS = {
    "re40": ("published relative L2", {name: row[0] for name, row in SIMR_NO_ERRORS.items()}),
    "re34": ("published relative L2", {name: row[0] for name, row in PICNN_ERRORS.items()}),
    "re1000": ("RMSE published by a third party", RE1000_RMSE),
}
