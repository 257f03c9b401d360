"""Installs programs from conda-forge into a folder: install_tools.py FOLDER PACKAGE..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
