"""The `simr` command: argument parsing only. Nothing here may import torch before it must."""

import json
import signal
import sys
import warnings
from pathlib import Path
from statistics import median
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
Variable = Annotated[str | None, Option(help="The field's name in the file, or two names: u,v.")]
Axes = Annotated[str | None, Option(help="The file's axes in order, such as sample,x,y,time.")]
Quantity = Annotated[str | None, Option(help="vorticity (or any scalar), or velocity.")]
FillGaps = Annotated[bool, Option("--fill-gaps", help="Replace each NaN by the nearest value.")]
Device = Annotated[str, Option(help="cpu or cuda.")]
Noise = Annotated[float, Option(help="The standard deviation of the readings' noise.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="The random seed.")]
Wavenumber = Annotated[int, Option(help="n in the body force (A sin ny, 0).")]
Amplitude = Annotated[float, Option(help="A in the body force (A sin ny, 0).")]
Drag = Annotated[float, Option(help="The coefficient of linear drag.")]
Profile = Annotated[str, Option(help="smoke, laptop or paper.")]
Root = Annotated[Path, Option(help="The folder for runs and simulated data.")]
TaskName = Annotated[str, Option(help="re40 or re34.")]


def _layout(given: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, with those that describe a file gathered into `layout`."""
    names = [name for name in ("variable", "axes", "quantity", "fill_gaps") if name in given]
    rest = {name: value for name, value in given.items() if name not in names}
    return rest | {"layout": simr.Layout(**{name: given[name] for name in names})}


def _pairs(items: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE items, whose values are JSON."""
    try:
        return {
            name: json.loads(value) for name, value in (item.split("=", 1) for item in items or [])
        }
    except ValueError as error:
        raise SimrError(
            f"expected NAME=NUMBER, such as seed=1, not {' '.join(items or [])}"
        ) from error


@app.command()
def reproduce(
    profile: Profile = "laptop",
    device: Device = "cpu",
    only: Annotated[str | None, Option(help="A notebook, a part of the book, or one run.")] = None,
    parameter: Annotated[
        list[str] | None,
        Option("--parameter", "-p", help="NAME=VALUE for seed, epochs, rate or frames."),
    ] = None,
    root: Root = Path("runs"),
) -> None:
    """Rerun the book's experiments, skipping what is up to date."""
    simr.reproduce(profile, device, only, root, _pairs(parameter))


@app.command()
def promote(profile: Profile = "laptop", root: Root = Path("runs")) -> None:
    """Copy finished results into the book and the package."""
    print("promoted", ", ".join(simr.promote(profile, root)))


@app.command()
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
    wavenumber: Wavenumber = 4,
    amplitude: Amplitude = 1.0,
    drag: Drag = 0.0,
    double: Annotated[bool, Option("--double", help="Advance --initial in float64.")] = False,
    variable: Variable = None,
    axes: Axes = None,
    quantity: Quantity = None,
    device: Device = "cpu",
) -> None:
    """Simulate Kolmogorov flow, or advance given fields."""
    simr.simulate(**_layout(locals()))


@app.command()
def sample(
    source: In,
    output: Out,
    like: Annotated[str, Option(help="The model whose sensors to use.")],
    noise: Annotated[float, Option(help="Add noise of this standard deviation.")] = 0.0,
    seed: Seed = 0,
    variable: Variable = None,
    axes: Axes = None,
    quantity: Quantity = None,
    fill_gaps: FillGaps = False,
) -> None:
    """Take a model's sensor readings of fine fields."""
    simr.sample(**_layout(locals()))


@app.command()
def reconstruct(
    source: In,
    output: Out,
    model: Annotated[str, Option(help="A shipped model's name, or a model's folder.")],
    size: Annotated[int | None, Option(help="Points along x, if not the model's own.")] = None,
    members: Annotated[int | None, Option(help="Draw this many plausible fields.")] = None,
    noise: Noise = 0.0,
    seed: Seed = 0,
    figure: Annotated[
        Path | None, Option(help="Also draw the first snapshot: .png, .pdf or .svg.")
    ] = None,
    check: Annotated[
        bool, Option(help="Refuse readings that are unlike the training data.")
    ] = True,
    variable: Variable = None,
    axes: Axes = None,
    quantity: Quantity = None,
    fill_gaps: FillGaps = False,
    device: Device = "cpu",
) -> None:
    """Reconstruct fine fields from sensor readings."""
    simr.reconstruct(**_layout(locals()))


@app.command()
def assimilate(
    source: In,
    output: Out,
    reynolds: Annotated[str, Option(help="The Reynolds number, or auto to estimate it.")],
    gap: Annotated[
        float | None, Option(help="The time between frames, if the file has no times.")
    ] = None,
    noise: Noise = 0.0,
    size: Annotated[int, Option(help="Points a side.")] = 128,
    positions: Annotated[
        str | None, Option(help="A file with x and y of each scattered sensor.")
    ] = None,
    like: Annotated[str | None, Option(help="The sensors lie where this model's do.")] = None,
    wavenumber: Wavenumber = 4,
    amplitude: Amplitude = 1.0,
    drag: Drag = 0.0,
    variable: Variable = None,
    axes: Axes = None,
    quantity: Quantity = None,
    device: Device = "cpu",
) -> None:
    """Reconstruct a record of readings through the solver (4D-Var)."""
    given = _layout(locals())
    try:
        given["reynolds"] = reynolds if reynolds == "auto" else float(reynolds)
    except ValueError as error:
        raise SimrError(f"--reynolds is a number or auto, not {reynolds!r}") from error
    result = simr.assimilate(**given)
    if reynolds == "auto":
        print(f"Reynolds number: {median(result.reynolds):.2f}")
    print(f"largest error on held-out sensors, beyond the noise: {max(result.held_out_errors):.1%}")


@app.command()
def train(
    data: In,
    output: Folder,
    model: Annotated[
        str,
        Option(
            help="sensornet, picnn, srcnn, edsr, lapsrn, fno, simr-no, or a model to fine-tune."
        ),
    ],
    factor: Annotated[
        int | None, Option(help="Sensors read every factor-th point: 8 by default.")
    ] = None,
    offset: Annotated[
        int | None, Option(help="The index of the first sensor: 0 by default.")
    ] = None,
    noise: Annotated[
        float | None, Option(help="Train for noise of this fraction of the rms.")
    ] = None,
    periodic: Annotated[bool | None, Option(help="By default, as the data looks.")] = None,
    shifts: Annotated[
        str, Option(help="Directions in which the flow is homogeneous: x, y or xy.")
    ] = "",
    kolmogorov: Annotated[
        float | None, Option(help="The data is the book's flow, at this Reynolds number.")
    ] = None,
    steps: Annotated[int, Option(help="The number of optimizer steps.")] = 1000,
    batch: Annotated[int | None, Option(help="Snapshots a step.")] = None,
    rate: Annotated[float | None, Option(help="The learning rate.")] = None,
    seed: Seed = 0,
    options: Annotated[
        list[str] | None, Option("--option", help="Of the architecture, as width=32.")
    ] = None,
    variable: Variable = None,
    axes: Axes = None,
    quantity: Quantity = None,
    fill_gaps: FillGaps = False,
    device: Device = "cpu",
) -> None:
    """Train or fine-tune a model on fine fields, and score it against interpolation."""
    scores = simr.train(**_layout(locals()) | {"options": _pairs(options)})
    from simr.runtime.distributed import is_main

    if not is_main():
        return
    print(
        "held-out relative L2:", ", ".join(f"{name} {error:.4f}" for name, error in scores.items())
    )
    if min(scores.values()) < scores["model"]:
        print("interpolation is better than this model; train for more --steps, or on more data")


@app.command()
def score(
    prediction: Annotated[str, Argument(help="The estimated fields.")],
    truth: Annotated[str, Argument(help="The true fields.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    variable: Annotated[str | None, Option(help="The field's name in TRUTH, or two: u,v.")] = None,
    axes: Annotated[str | None, Option(help="The axes of TRUTH in order.")] = None,
    prediction_variable: Variable = None,
    prediction_axes: Axes = None,
    quantity: Quantity = None,
    fill_gaps: FillGaps = False,
) -> None:
    """Score a prediction: relative L2, MSE, PSNR and SSIM."""
    layouts = ((prediction_variable, prediction_axes), (variable, axes))
    scores = simr.score(
        prediction, truth, *(simr.Layout(*names, quantity, fill_gaps) for names in layouts)
    )
    if as_json:
        print(json.dumps(scores, indent=1))
        return
    print(f"{scores.pop('samples')} samples".ljust(14), *(f"{key:>10}" for key in scores["mse"]))
    for name, summary in scores.items():
        print(
            name.ljust(14), *(f"{'-' if v is None else f'{v:.4g}':>10}" for v in summary.values())
        )


@app.command()
def inspect(
    source: In, variable: Variable = None, axes: Axes = None, quantity: Quantity = None
) -> None:
    """Show what a file holds, and how the other commands read it."""
    for key, value in simr.inspect(**_layout(locals())).items():
        numbers = value if isinstance(value, tuple) else [value]
        print(
            f"{key}:".ljust(17),
            ", ".join(f"{n:.5g}" if isinstance(n, float) else str(n) for n in numbers),
        )


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", help="An .npz file.")],
    task: TaskName = "re40",
    root: Root = Path("runs"),
    device: Device = "cpu",
) -> None:
    """Write a benchmark task's training, validation and test arrays."""
    simr.Benchmark(task, root, device).export(output)


@app.command()
def benchmark(
    source: Annotated[str, Argument(metavar="PREDICTION", help="Fields for the test readings.")],
    output: Folder,
    task: TaskName = "re40",
    name: Annotated[str, Option(help="What to call the new row.")] = "yours",
    variable: Variable = None,
    axes: Axes = None,
) -> None:
    """Compare predictions with every shipped model, in a table and figures."""
    require(not output.is_file(), f"{output} is a file; give a folder")
    comparison = simr.Benchmark(task).compare(source, name, simr.Layout(variable, axes))
    comparison.save(output)
    print(comparison.table.to_string(float_format="{:.4g}".format))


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
