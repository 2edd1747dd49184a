"""`faultlab bench`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def bench(
    data: Annotated[Path, Argument(help="A dataset, or the label table of your recordings.")],
    detectors: Annotated[
        list[str] | None,
        Argument(
            help="Each is a built-in name, file.py, file.py:Name, package.module:Name, an entry "
            "point or a kept .detector file. Parameters follow as [key=value,...]. "
            "Default: every built-in.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Default: results/ and DATA's stem."),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Report on train, validation, test or all. Default: test; all with --train.",
        ),
    ] = None,
    meter: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A meter, or all. May be repeated. Default: the first."),
    ] = None,
    train: Annotated[
        Path | None, Option(metavar="DATA", help="Fit and set thresholds on this data instead.")
    ] = None,
    train_meter: Annotated[str | None, Option(metavar="NAME", help="The meter of --train.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Of a label table.")] = "utf-8",
    fit: Annotated[bool, Option(help="Call each detector's fit.")] = True,
    seed: Annotated[int, Option(metavar="N", help="For the detectors and the intervals.")] = 0,
    time_limit: Annotated[
        float | None,
        Option(
            "--time-limit",
            "--timeout",
            metavar="SECONDS",
            help="For fitting, and for any one case. Default: an hour to fit, a minute a case.",
        ),
    ] = None,
    cache: Annotated[bool, Option(help="Reuse the results of unchanged detectors.")] = True,
    jobs: Annotated[int | None, Option(metavar="N", help="Processes. Default: every core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
) -> None:
    """Rank detectors on a dataset, and write a report.

    Writes results.json, cases.csv, report.html and the fitted detectors. The exit status is 1 if
    a detector failed.
    """
    from faultlab_detection.benchmark import run

    results = run.bench(
        data,
        detectors,
        output or Path("results", data.stem),
        split=split,
        meter=meter,
        train=train,
        train_meter=train_meter,
        encoding=encoding,
        fit=fit,
        seed=seed,
        time_limit_s=time_limit,
        cache=cache,
        jobs=jobs,
        scheduler=scheduler,
    )
    typer.echo(results)
    if results.failed:
        raise typer.Exit(1)
