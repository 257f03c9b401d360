"""Debian's Apache httpd (prefork) in front of PHP-FPM, set up from examples/apache, on a port of their own."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import yaml

from sparktune.servers.reload import Reloader
from sparktune.servers.spec import read_spec
from testbed import ROOT, eventually, free_port

EXAMPLE = ROOT / "examples/apache"
APACHE, FPM = Path("/usr/sbin/apache2"), max(Path("/usr/sbin").glob("php-fpm*"), default=None)
_MODULES = ("mpm_prefork", "authz_core", "proxy", "proxy_fcgi")
# The sleep simulates a database query.
_PAGE = """<?php
usleep(1000 * (int) $_GET['wait']);
$page = str_repeat('<li>' . md5($_GET['wait']), 100);
header('Content-Length: ' . strlen($page));
echo $page;
"""


class Site:
    def __init__(self, folder: Path, stack: ExitStack, **changes) -> None:
        """`changes` override fields of the example's control file. Untuned settings keep Debian's defaults."""
        self.folder, self.port, self.file = folder, free_port(), folder / "control.yaml"
        folder.mkdir()
        (folder / "page.php").write_text(_PAGE)
        account = ["www-data"] * (os.geteuid() == 0)
        httpd = [f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in _MODULES]
        httpd += [f"{directive} {name}" for name in account for directive in ("User", "Group")]
        httpd += [f"ServerRoot {folder}", f"DefaultRuntimeDir {folder}", f"DocumentRoot {folder}", "PidFile httpd.pid"]
        httpd += ["ServerName localhost", f"Listen 127.0.0.1:{self.port}", "ErrorLog httpd.log", "Include web.conf"]
        httpd += ["KeepAlive On", f'SetHandler "proxy:unix:{folder}/fpm.socket|fcgi://localhost"']
        (folder / "httpd.conf").write_text("\n".join(httpd) + "\n")
        fpm = ["[global]", f"error_log = {folder}/fpm.log", f"pid = {folder}/fpm.pid", "[www]"]
        fpm += [f"listen = {folder}/fpm.socket", "listen.mode = 0666", *(f"user = {name}" for name in account)]
        (folder / "fpm.conf").write_text("\n".join([*fpm, f"include = {folder}/app.conf"]) + "\n")
        apache, php = [str(APACHE), "-f", f"{folder}/httpd.conf"], [str(FPM), "-n", "-y", f"{folder}/fpm.conf"]
        self.control = yaml.safe_load((EXAMPLE / "control.yaml").read_text()) | changes
        for tier in self.control["tiers"]:
            tier |= {"template": str(EXAMPLE / tier["template"]), "config": f"{tier['name']}.conf", "reload": ["true"]}
        spec = self.save()
        Reloader(spec.tiers, folder).apply(spec.values(parameter.start for _, _, parameter in spec.parameters))
        for command in ([*apache, "-DFOREGROUND"], [*php, "--nodaemonize"]):
            # Each server gets its own process group, because Apache signals its whole group.
            server = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
            stack.callback(server.wait)
            stack.callback(server.terminate)
        web, app = self.control["tiers"]
        web["reload"], app["reload"] = [*apache, "-k", "graceful"], ["sh", "-c", f"kill -USR2 {server.pid}"]
        self.save()
        eventually(self._listens, "the servers")

    def save(self):
        self.file.write_text(yaml.safe_dump(self.control, sort_keys=False))
        return read_spec(self.file)

    def tune_only_workers(self):
        web = self.control["tiers"][0]
        template = (
            Path(web["template"]).read_text().replace("${keepAlive}", str(web["parameters"].pop("keepAlive")["start"]))
        )
        (self.folder / "workers.template").write_text(template)
        self.control["tiers"] = [web | {"template": "workers.template"}]
        return self.save()

    def _listens(self):
        with socket.socket() as probe:
            return (self.folder / "fpm.socket").exists() and not probe.connect_ex(("127.0.0.1", self.port))
