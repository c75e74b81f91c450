"""The names that other tools give to axes and quantities."""

import re

_ALIASES = {
    "x": "x xs xc posx positionx xposition xcoordinate xcoord xgrid gridx nx",
    "y": "y ys yc posy positiony yposition ycoordinate ycoord ygrid gridy ny",
    "time": "t time times frame tcoordinate nt",
    "component": "component components channel comp c",
    "sensor": "sensor sensors station probe point points",
    "u": "u ux vx uu velx velocityx xvelocity velocityu uvelocity ucomponent",
    "v": "v uy vy vv vely velocityy yvelocity velocityv vvelocity vcomponent",
    "vorticity": "vorticity omega vort zeta omegaz ω",
    "velocity": "velocity vel",
}
_MEANINGS = {alias: meaning for meaning, aliases in _ALIASES.items() for alias in aliases.split()}


def meaning(name: str) -> str:
    """What a name stands for, whatever its case, punctuation, units in brackets or HDF5 group."""
    bare = re.sub(r"[\[(].*", "", name).split("/")[-1].lower()
    return _MEANINGS.get(re.sub(r"[\W_]", "", bare), name)
