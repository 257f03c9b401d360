"""Fills in the template of a self-contained HTML page."""

from pathlib import Path

from sparktune import files
from sparktune.errors import UserError
from sparktune.spark import units

_SIGNATURE = b'<meta name="generator" content="sparktune report">'


def fill(template: str, **values: object) -> str:
    import jinja2  # Most runs of `analyze` write no page, and start sooner without it.

    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"duration": units.duration_text, "figure": units.figure, "count": units.count_text}
    return environment.get_template(template).render(values)


def check_free(output: Path) -> None:
    with files.as_user_error("Unwritable", f"write {output}"):
        if output.exists() and not (output.is_file() and _SIGNATURE in output.read_bytes()):
            raise UserError("OutputTaken", f"{output} exists, and is not an earlier report: choose another --output")
        output.parent.stat()
