"""Declares the commands. Each imports its code only when it runs, so that --help is instant."""

import errno
import json
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sparktune.errors import UserError
from sparktune.imports import BLAS_THREADS, importing
from sparktune.spark.default_prices import CORE_HOUR, GIB_HOUR


class _Commands(TyperGroup):
    """Prints a user's mistake or an operating system error, such as a full disk, without a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, OSError) as error:
            if isinstance(error, OSError) and not error.filename:
                raise  # Standard output itself may have failed, so `main` reports it.
            user_error = error if isinstance(error, UserError) else _user_error(error)
            typer.echo(f"error: {user_error}", err=True)
            if ctx.meta.get("json"):
                typer.echo(json.dumps({"reason": user_error.reason, "error": user_error.message}))
            raise typer.Exit(1) from None

    def main(self, *args: Any, **options: Any) -> Any:
        """Also reports errors that happen outside any command, such as a failure to print --help."""
        try:
            return super().main(*args, **options)
        except OSError as error:
            with suppress(OSError):
                typer.echo(f"error: {_user_error(error)}", err=True)
            # Discard the unwritten output. Otherwise Python would try it again at exit and print a traceback.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)


def _user_error(error: OSError) -> UserError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        target = error.filename or "the output"
        return UserError("Unwritable", f"cannot write {target}: {error.strerror}. Make room, and run this again")
    if error.filename:
        return UserError("Unwritable", f"cannot use {error.filename}: {error.strerror}")
    return UserError("SystemError", error.strerror or str(error))


def _require(extra: str, *packages: str) -> None:
    if missing := [name for name in ("torch", "scipy", "safetensors", *packages) if not find_spec(name)]:
        remedy = f"in sparktune's folder, run pip install '.[{extra}]'"
        raise UserError("ExtraMissing", f"this command needs the extra `{extra}`, for {', '.join(missing)}: {remedy}")


def _note_json(ctx: typer.Context, as_json: bool) -> bool:
    """Tells `_Commands` whether to print errors as JSON too."""
    ctx.meta["json"] = as_json
    return as_json


app = typer.Typer(
    cls=_Commands,
    help="Makes Spark jobs faster or cheaper, and proves it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
model = typer.Typer(help="Move experience between clusters, or build it from measured runs.", no_args_is_help=True)
app.add_typer(model, name="model")

MODELS = Path(typer.get_app_dir("sparktune"), "models")

File = Annotated[Path, typer.Argument(help="A YAML file, or - for standard input.", show_default=False)]
FileOrCommand = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="A manifest, a spark-defaults.conf, a script, - for standard input, or -- and a spark-submit command.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.", callback=_note_json)]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one JSON object a period.", callback=_note_json)]
Models = Annotated[Path, typer.Option(envvar="SPARKTUNE_MODELS", help="Folder of the models that local tunings share.")]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", show_default="the context's")]
Context = Annotated[str | None, typer.Option(help="A kubeconfig context.")]
Local = Annotated[bool, typer.Option("--local", help="Use the models of local tunings, not the cluster's.")]
NewFile = Annotated[Path | None, typer.Option("--output", "-o", help="A new file.", show_default="standard output")]
Chosen = Annotated[str | None, typer.Option(help="Which one, if FILE holds several.", show_default=False)]
Folder = Annotated[Path | None, typer.Option(help="Folder for results and progress.", show_default="<name>-tuned")]
Policy = Annotated[str | None, typer.Option(help="Make permanent what this SparkTuningPolicy gives the job.")]
Account = Annotated[str | None, typer.Option(help="The driver's.", show_default="the chart's hibench.serviceAccount")]


@app.command()
def analyze(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="An event log, a folder of them, or a URL.")],
    predict: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Predict a run with this setting. It may be repeated.")
    ] = None,
    input_scale: Annotated[
        float, typer.Option(min=0.001, max=1000, help="Predict a run with this many times the input.")
    ] = 1,
    core_hour: Annotated[float, typer.Option(min=0, help="The price of a core for an hour.")] = CORE_HOUR,
    gib_hour: Annotated[float, typer.Option(min=0, help="The price of a GiB for an hour.")] = GIB_HOUR,
    top: Annotated[int, typer.Option(min=0, help="Print the findings of this many jobs.")] = 5,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write an HTML page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find what is wrong with the jobs in Spark's event logs, and what mending it would save. It runs nothing."""
    from sparktune.cli.analyze import run_analyze
    from sparktune.spark.prices import Prices

    raise typer.Exit(run_analyze(paths, predict or [], input_scale, Prices(core_hour, gib_hour), top, output, as_json))


@app.command()
def tune(
    file: File, name: Chosen = None, output: Folder = None, models: Models = MODELS, as_json: AsJson = False
) -> None:
    """Run a SparkTuningJob on local Spark, with no cluster. After Ctrl-C, run it again to resume."""
    _require("local", "pyspark")
    from sparktune.cli.tune import run_tune

    raise typer.Exit(run_tune(file, name, output, models, as_json))


@app.command()
def plan(
    file: FileOrCommand,
    name: Chosen = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Show the trial with this setting.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a tuning would search and launch, offline. FILE may also hold the application."""
    from sparktune.cli.plan import run_plan

    run_plan(file, name, settings or [], as_json)


@app.command()
def init(
    file: FileOrCommand,
    name: Chosen = None,
    safe_to_rerun: Annotated[
        bool, typer.Option("--safe-to-rerun", help="State that repeating the job's writes is harmless.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a SparkTuningJob for an application's manifest, its spark-submit command or its settings."""
    from sparktune.cli.init import run_init

    run_init(file, name, safe_to_rerun, as_json)


@app.command()
def apply(
    name: Annotated[str, typer.Argument(help="A finished SparkTuningJob or, with --policy, a recurring job.")],
    policy: Policy = None,
    namespace: Namespace = None,
    context: Context = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff and stop.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Apply it even if the application has changed since.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how a job's result changes its application, then patch it."""
    from sparktune.cli.apply import Options, run_apply

    run_apply(name, policy, namespace, context, Options(yes, dry_run, force, as_json))


@app.command()
def watch(
    name: Annotated[str, typer.Argument(help="A SparkTuningJob.")],
    namespace: Namespace = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Show a job's trials as they run, until it ends. Ctrl-C leaves the job running."""
    from sparktune.cli.watch import run_watch

    raise typer.Exit(run_watch(name, namespace, context, as_json))


@app.command()
def report(
    name: Annotated[str, typer.Argument(help="A SparkTuningJob or, with --local, the --output folder of `tune`.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="<name>-report.html")] = None,
    local: Annotated[bool, typer.Option("--local", help="Report on a local tuning.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page on a tuning."""
    from sparktune.cli.report import run_report

    run_report(name, local, namespace, context, output, as_json)


@app.command()
def doctor(
    namespace: Namespace = None, context: Context = None, service_account: Account = None, as_json: AsJson = False
) -> None:
    """Check that a namespace is ready for tuning, and name the remedy where it is not. It changes nothing."""
    from sparktune.cli.doctor import run_doctor

    raise typer.Exit(run_doctor(namespace, context, service_account, as_json))


@app.command()
def control(
    file: Annotated[Path, typer.Argument(help="A YAML file.", show_default=False)],
    periods: Annotated[int | None, typer.Option(min=0, help="Stop after this many.", show_default="never")] = None,
    as_json: AsJsonLines = False,
) -> None:
    """Hold a live server's service level, by rewriting its config and reloading it. Runs beside the server."""
    from sparktune.cli.control import run_control

    run_control(file, periods, as_json)


@model.command("export")
def export_model(
    name: Annotated[str, typer.Argument(help="A SparkTuningModel.")] = "default",
    output: NewFile = None,
    local: Local = False,
    models: Models = MODELS,
    namespace: Namespace = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as a manifest."""
    from sparktune.cli.model import Place, run_export

    run_export(name, Place(models if local else None, namespace, context), output, as_json)


@model.command("import")
def import_model(
    file: File,
    name: Annotated[str | None, typer.Option(help="The model to add to.", show_default="the file's")] = None,
    local: Local = False,
    models: Models = MODELS,
    namespace: Namespace = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Add a manifest's runs to a model. The runs that it has are kept."""
    from sparktune.cli.model import Place, run_import

    run_import(file, name, Place(models if local else None, namespace, context), as_json)


@model.command("train")
def train_model(
    files: Annotated[list[Path], typer.Argument(help="CSV: workload, size, cluster, seconds, failed, then settings.")],
    name: Annotated[str, typer.Option(help="The name in the manifest.")] = "default",
    output: NewFile = None,
    as_json: AsJson = False,
) -> None:
    """Build a model's manifest from measured runs, offline, and say how well it predicts them."""
    _require("learn")
    from sparktune.cli.model import run_train

    run_train(files, name, output, as_json)


@app.command()
def operator(
    config: Annotated[Path | None, typer.Option(help="The settings that the chart writes.", exists=True)] = None,
) -> None:
    """Run the operator."""
    _require("learn")
    # The learner's process inherits this. Otherwise its numpy would spin a thread on each of the node's cores.
    os.environ.setdefault(BLAS_THREADS, "1")
    with importing():
        from sparktune.controllers.config import Config
        from sparktune.controllers.manager import run_operator

    try:
        settings = json.loads(config.read_bytes()) if config else {}
    except ValueError as error:
        raise UserError("InvalidFile", f"{config} is not JSON: {error}") from None
    run_operator(Config.parse(settings, root=()))
