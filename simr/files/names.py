"""The names that other programs give to axes, quantities and flags."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np

_AXIS = "{0} {0}s {0}c pos{0} position{0} {0}position {0}coordinate coordinate{0} {0}coord {0}grid "
_AXIS += "grid{0} n{0}"
_COMPONENT = "{0} u{1} v{1} {0}{0} vel{1} velocity{1} {1}velocity velocity{0} {0}velocity "
_COMPONENT += "{0}component {0}original {0}filtered {0}smoothed"
_ALIASES = {
    **{axis: _AXIS.format(axis) for axis in "xyz"},
    **{part: _COMPONENT.format(part, axis) for part, axis in zip("uvw", "xyz", strict=True)},
    "time": "t time times frame tcoordinate nt simtime solutiontime",
    "component": "component components channel comp c",
    "sensor": "sensor sensors station probe point points",
    "vorticity": "vorticity omega vort zeta omegaz vorticityz zvorticity ω",
    "velocity": "velocity vel",
    "position": "pointcoordinates coordinates cellcenters",
    "mask": "mask masked ismasked flag flags invalid outlier outliers rejected",
    "valid": "valid isvalid validity vtkvalidpointmask iblank",
    "chc": "chc",
    "vector type": "vectortype typevector typevectororiginal typevectorfiltered",
}
_MEANINGS = {alias: meaning for meaning, aliases in _ALIASES.items() for alias in aliases.split()}
#: What ParaView's NAME:0, NAME:1 and NAME:2 are.
_PARTS = {"sensor": "xyz", "position": "xyz", "u": "uvw", "velocity": "uvw"}
#: Units in brackets, or as in "U m/s" and "x_mm".
_UNITS = re.compile(r"[\[(].*|( |(?<=^[xytuv])_)([mcuµ]?m|px|pixels?|m?s)(/\w+)?$| 1/s$")

#: For each kind of flag, which of its values reject a reading.
REJECTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mask": lambda flag: np.abs(flag) > 0,  # NumPy and OpenPIV
    "valid": lambda flag: flag <= 0,  # DaVis and ParaView
    "chc": lambda flag: flag < 0,  # Insight's choice code, which pivpy also fills with zeros
    "vector type": lambda flag: (flag == 0) | (flag == 2),  # PIVlab: masked, or filtered out
}


@lru_cache(maxsize=4096)
def meaning(name: str) -> str:
    """What a name stands for, whatever its case, punctuation, units or HDF5 group."""
    bare = _UNITS.sub("", name.lower().strip()).split("/")[-1]
    if part := re.fullmatch(r"(.+):([012])\s*", bare):
        whole, number = meaning(part[1]), int(part[2])
        if whole in _PARTS:
            return _PARTS[whole][number]
        return whole if (whole, number) == ("vorticity", 2) else name
    return _MEANINGS.get(re.sub(r"[\W_]", "", bare), name)


def is_known(name: str) -> bool:
    """Whether a name stands for anything."""
    return meaning(name) in _ALIASES
