import os
import re
import shutil
import subprocess
import sys
import zipfile

import click
from servers import ROOT

from monitor.cli import main


def test_the_wheel_holds_all_that_the_demo_needs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    build = "import sys; from setuptools.build_meta import build_wheel; build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.iterdir() if not path.name.endswith("dist-info")} == {"monitor", "workers"}
    assert sum(path.stat().st_size for path in site.rglob("*.safetensors")) < 60_000_000
    demo = "from monitor import cli, migrations; assert 'site' in migrations.__file__.split('/'); cli.main(['demo'])"
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", demo], cwd=site, env=variables, capture_output=True, text=True)
    assert "urgent" in done.stdout, done.stderr
    assert "same-day" in done.stdout
    assert "reduced" not in done.stderr


def test_every_command_and_option_is_in_the_docs():
    reference, context = (ROOT / "docs/commands.md").read_text(encoding="utf-8"), click.Context(main)

    def names(command, path):
        if isinstance(command, click.Group):
            for name in command.list_commands(context):
                yield from names(command.get_command(context, name), f"{path} {name}")
        else:
            yield path
            yield from (option for parameter in command.params for option in parameter.opts if option.startswith("--"))

    assert [name for name in names(main, "monitor") if not re.search(rf"{name}\b", reference)] == []
