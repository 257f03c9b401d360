"""Turns the operating system's errors, such as a full disk, into messages."""

import errno
import os
import sys
from contextlib import suppress
from typing import Any

import typer
from typer.core import TyperGroup

from sparktune.errors import UserError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def user_error_of(error: OSError) -> UserError:
    if error.errno in _NO_ROOM:
        target = error.filename or "the output"
        return UserError("Unwritable", f"cannot write {target}: {error.strerror}. Make room, and run this again")
    if error.filename:
        return UserError("Unwritable", f"cannot use {error.filename}: {error.strerror}")
    return UserError("SystemError", error.strerror or str(error))


class Commands(TyperGroup):
    """Reports errors that happen outside any command, such as a failure to print --help."""

    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except OSError as error:
            with suppress(OSError):
                typer.echo(f"error: {user_error_of(error)}", err=True)
            # Discard the unwritten output. Otherwise Python would try it again at exit and print a traceback.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
