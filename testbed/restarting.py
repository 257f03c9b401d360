"""Runs the operator again whenever it is killed, as a kubelet would. It forks, to spare each start its imports.

usage: restarting.py PID_FILE operator --config FILE
"""

import os
import sys
from pathlib import Path

import sparktune.controllers.manager  # noqa: F401
from sparktune.cli.main import app

if __name__ == "__main__":
    while child := os.fork():
        os.waitpid(child, 0)
    Path(sys.argv[1]).write_text(str(os.getpid()))
    app(sys.argv[2:])
