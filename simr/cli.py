"""The `simr` command: argument parsing only. Nothing here may import torch before it must."""

import json
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import simr
from simr.errors import SimrError, require

app = typer.Typer(
    help="Super-resolution of two-dimensional turbulence.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

In = Annotated[str, Argument(metavar="IN", help="A file, or a folder or quoted pattern of files.")]
Out = Annotated[Path, Option("--output", "-o", help="A .npy, .nc or .mat file.")]
Folder = Annotated[Path, Option("--output", "-o", help="A folder.")]
Overwrite = Annotated[bool | None, Option("--overwrite", help="Replace what simr did not write.")]
Variable = Annotated[str | None, Option(help="The field's name in the file, or two names: u,v.")]
Axes = Annotated[str | None, Option(help="The file's axes in order, such as sample,x,y,time.")]
Positions = Annotated[str | None, Option(help="A file with x and y of a sensor in each row.")]
Like = Annotated[str | None, Option(help="The sensors are this model's.")]
Factor = Annotated[int | None, Option(help="The sensors read every factor-th point.")]
Periodic = Annotated[bool | None, Option(help="By default, as the fields look.")]
Gap = Annotated[float | None, Option(help="The time between frames, if the file has no times.")]
Device = Annotated[str, Option(help="cpu or cuda.")]
Noise = Annotated[float | None, Option(help="The readings' standard deviation, or else estimated.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="The random seed.")]
Wavenumber = Annotated[int | None, Option(help="n in the body force (A sin ny, 0): 4 by default.")]
Amplitude = Annotated[float | None, Option(help="A in the body force (A sin ny, 0): 1 by default.")]
Drag = Annotated[float | None, Option(help="The coefficient of linear drag: 0 by default.")]
Profile = Annotated[str, Option(help="smoke, laptop, wide or paper.")]
Root = Annotated[Path, Option(help="The folder for runs and simulated data.")]
TaskName = Annotated[str, Option(help="re40, re34 or re1000.")]


def _layout(
    variable: Variable = None,
    axes: Axes = None,
    quantity: Annotated[str | None, Option(help="vorticity (or any scalar), or velocity.")] = None,
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="Copy the nearest value.")] = False,
    ignore_flags: Annotated[bool, Option("--ignore-flags", help="Keep rejected values.")] = False,
) -> Any:
    return simr.Layout(**locals())


def _reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Register a command, with the options of `_layout` in place of its last argument."""
    own, shared = signature(command), signature(_layout).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        command(layout=_layout(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*[*own.parameters.values()][:-1], *shared.values()]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return app.command()(run)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Options that were left out take the function's defaults."""
    return {name: value for name, value in arguments.items() if value is not None}


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def _pairs(items: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE items. A value is JSON, or else a plain string."""
    for item in items or []:
        require("=" in item[1:], f"expected NAME=VALUE, such as seed=1, not {item}")
    return {name: _value(value) for name, value in (item.split("=", 1) for item in items or [])}


@app.command()
def reproduce(
    profile: Profile = "laptop",
    device: Device = "cpu",
    only: Annotated[str | None, Option(help="A notebook, a part of the book, or one run.")] = None,
    parameter: Annotated[
        list[str] | None, Option("--parameter", "-p", help="NAME=VALUE, such as width=32.")
    ] = None,
    root: Root = Path("runs"),
) -> None:
    """Rerun the book's experiments, skipping what is up to date."""
    simr.reproduce(profile, device, only, root, _pairs(parameter))


@app.command()
def promote(profile: Profile = "laptop", root: Root = Path("runs")) -> None:
    """Copy finished results into the book and the package."""
    print("promoted", ", ".join(simr.promote(profile, root)))


@_reads_files
def simulate(
    output: Out,
    reynolds: Annotated[float, Option(help="One over the viscosity.")] = 40.0,
    size: Annotated[int | None, Option(help="Points a side: 128, or as in --initial.")] = None,
    snapshots: Annotated[int | None, Option(help="How many: 16 by default.")] = None,
    spacing: Annotated[float | None, Option(help="Make a time series with this gap.")] = None,
    trajectories: Annotated[int | None, Option(help="Make this many time series.")] = None,
    seed: Seed = 0,
    initial: Annotated[str | None, Option(help="Fields to advance by --time.")] = None,
    time: Annotated[float | None, Option(help="How far to advance --initial.")] = None,
    wavenumber: Wavenumber = None,
    amplitude: Amplitude = None,
    drag: Drag = None,
    double: Annotated[bool, Option("--double", help="Advance --initial in float64.")] = False,
    device: Device = "cpu",
    overwrite: Overwrite = None,
    layout: Any = None,
) -> None:
    """Simulate Kolmogorov flow, or advance given fields."""
    simr.simulate(**_given(locals()))


@_reads_files
def sample(
    source: In,
    output: Out,
    like: Like = None,
    positions: Positions = None,
    factor: Factor = None,
    periodic: Periodic = None,
    noise: Annotated[float, Option(help="Add noise of this standard deviation.")] = 0.0,
    seed: Seed = 0,
    overwrite: Overwrite = None,
    layout: Any = None,
) -> None:
    """Take sensor readings of fine fields."""
    simr.sample(**_given(locals()))


@_reads_files
def reconstruct(
    source: In,
    output: Out,
    model: Annotated[str, Option(help="A shipped model's name, or a model's folder.")],
    positions: Positions = None,
    size: Annotated[int | None, Option(help="Points along x, if not the model's own.")] = None,
    members: Annotated[int | None, Option(help="Draw this many plausible fields.")] = None,
    noise: Noise = None,
    seed: Seed = 0,
    figure: Annotated[Path | None, Option(help="Draw the first field: .png, .pdf or .svg.")] = None,
    check: Annotated[bool, Option(help="Refuse readings unlike the training data.")] = True,
    device: Device = "cpu",
    overwrite: Overwrite = None,
    layout: Any = None,
) -> None:
    """Reconstruct fine fields from sensor readings."""
    simr.reconstruct(**_given(locals()), report=print)


@_reads_files
def assimilate(
    source: In,
    output: Out,
    reynolds: Annotated[str, Option(help="The Reynolds number, or auto to estimate it.")],
    gap: Gap = None,
    noise: Noise = None,
    size: Annotated[int | None, Option(help="Points a side: 128 by default.")] = None,
    positions: Positions = None,
    like: Like = None,
    wavenumber: Wavenumber = None,
    amplitude: Amplitude = None,
    drag: Drag = None,
    device: Device = "cpu",
    overwrite: Overwrite = None,
    layout: Any = None,
) -> None:
    """Reconstruct a record of readings through the solver."""
    given = _given(locals())
    try:
        given["reynolds"] = reynolds if reynolds == "auto" else float(reynolds)
    except ValueError as error:
        raise SimrError(f"--reynolds is a number or auto, not {reynolds!r}") from error
    print(simr.assimilate(**given).summary())


@_reads_files
def train(
    data: In,
    output: Folder,
    model: Annotated[str | None, Option(help="An architecture, or a model to fine-tune.")] = None,
    factor: Factor = None,
    offset: Annotated[int | None, Option(help="The first sensor's index: 0 by default.")] = None,
    positions: Positions = None,
    noise: Annotated[float | None, Option(help="Train for this fraction of the rms.")] = None,
    periodic: Periodic = None,
    shifts: Annotated[str, Option(help="Where the flow is homogeneous: x, y or xy.")] = "",
    kolmogorov: Annotated[float | None, Option(help="It is the book's flow, at this Re.")] = None,
    wavenumber: Wavenumber = None,
    amplitude: Amplitude = None,
    drag: Drag = None,
    label_free: Annotated[bool | None, Option("--label-free", help="IN holds readings.")] = None,
    gap: Gap = None,
    steps: Annotated[int | None, Option(help="The number of optimizer steps.")] = None,
    batch: Annotated[int | None, Option(help="Snapshots a step.")] = None,
    rate: Annotated[float | None, Option(help="The learning rate.")] = None,
    seed: Seed = 0,
    options: Annotated[list[str] | None, Option("--option", help="Such as width=32.")] = None,
    device: Device = "cpu",
    layout: Any = None,
) -> None:
    """Train or fine-tune a model, and score it against interpolation."""
    simr.train(**_given(locals()) | {"options": _pairs(options)})


@_reads_files
def score(
    prediction: Annotated[str, Argument(help="The estimated fields.")],
    truth: Annotated[str, Argument(help="The true fields, which --variable and --axes describe.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    prediction_variable: Variable = None,
    prediction_axes: Axes = None,
    layout: Any = None,
) -> None:
    """Score a prediction: relative L2, MSE, PSNR and SSIM."""
    own = replace(layout, variable=prediction_variable, axes=prediction_axes)
    scores = simr.score(prediction, truth, own, layout)
    if as_json:
        print(json.dumps(scores, indent=1))
        return
    samples, missing = scores.pop("samples"), scores.pop("missing")
    print(f"{samples} samples".ljust(14), *(f"{key:>10}" for key in scores["mse"]))
    for name, row in scores.items():
        print(name.ljust(14), *(f"{'-' if v is None else f'{v:.4g}':>10}" for v in row.values()))
    if missing:
        print(f"{missing} missing values of the truth are left out")


@_reads_files
def inspect(source: In, layout: Any = None) -> None:
    """Show what a file holds, and how the other commands read it."""
    for key, value in simr.inspect(source, layout).items():
        items = value if isinstance(value, tuple) else [value]
        words = (f"{item:.5g}" if isinstance(item, float) else str(item) for item in items)
        print(f"{key}:".ljust(17), ", ".join(words))


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", help="An .npz file.")],
    task: TaskName = "re40",
    root: Root = Path("runs"),
    device: Device = "cpu",
    overwrite: Overwrite = None,
) -> None:
    """Write a benchmark task's training, validation and test arrays."""
    simr.Benchmark(task, root, device).export(output, overwrite=bool(overwrite))


@_reads_files
def benchmark(
    source: Annotated[str, Argument(metavar="PREDICTION", help="Fields for the test readings.")],
    output: Folder,
    task: TaskName = "re40",
    name: Annotated[str, Option(help="What to call the new row.")] = "yours",
    root: Root = Path("runs"),
    layout: Any = None,
) -> None:
    """Compare predictions with every shipped model, in a table and figures."""
    require(not output.is_file(), f"{output} is a file; give a folder")
    comparison = simr.Benchmark(task, root).compare(source, name, layout)
    comparison.save(output)
    print(comparison.table.to_string(float_format="{:.4g}".format, na_rep=""))


def main() -> None:
    """Run a command. Bad input gets one line on standard error, and exit status 1."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # Leaving by an exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (SimrError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; use a smaller --size or fewer --members")
