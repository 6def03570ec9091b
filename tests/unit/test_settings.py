import re
import subprocess
import sys

import pytest
import structlog
from servers import ROOT
from support import lines

from monitor import logs, settings
from monitor.errors import InputError

EXAMPLE = ROOT / "config/monitor.toml"


def test_the_example_file_lists_every_setting_with_its_default(home):
    loaded = settings.load({"MONITOR_HOME": str(home), "MONITOR_CONFIG": str(EXAMPLE)})
    assert loaded == settings.Settings(home=home)
    assert {"home", *re.findall(r"^(?:# )?(\w+) = ", EXAMPLE.read_text(), re.M)} == set(settings.Settings.model_fields)


def test_a_variable_beats_the_file(tmp_path):
    (tmp_path / "monitor.toml").write_text("stale_days = 3\nbatch_posts = 9")
    loaded = settings.load({"MONITOR_HOME": str(tmp_path), "MONITOR_STALE_DAYS": "5"})
    assert (loaded.stale_days, loaded.batch_posts) == (5, 9)


@pytest.mark.parametrize(
    ("written", "variables", "message"),
    [
        ("stale_day = 3", {}, "Did you mean stale_days"),
        ("", {"MONITOR_DATABSE_URL": "postgresql://x:hunter2@y/z"}, "MONITOR_DATABSE_URL is not a setting"),
        ("timezone = 'Mars/Olympus'", {}, "timezone in .* is wrong"),
        ("= 3", {}, "not TOML"),
        ("", {"MONITOR_CONFIG": "nowhere.toml"}, "Cannot read"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, written, variables, message):
    (tmp_path / "monitor.toml").write_text(written)
    with pytest.raises(InputError, match=message) as raised:
        settings.load({"MONITOR_HOME": str(tmp_path)} | variables)
    assert "hunter2" not in str(raised.value)


def test_an_address_may_end_in_a_slash(tmp_path):
    chosen = settings.load({"MONITOR_HOME": str(tmp_path), "MONITOR_PUBLIC_URL": "https://example.org/monitor/"})
    assert chosen.public_url == "https://example.org/monitor"


def test_logs_leave_out_what_an_exception_says(capsys):
    logs.configure("debug")
    structlog.get_logger().error("batch_failed", exc_info=ValueError("a private sentence"))
    (record,) = lines(logged := capsys.readouterr().err)
    assert (record["action"], record["error"]) == ("batch_failed", "ValueError")
    assert "private" not in logged


def test_administrative_commands_import_nothing_heavy():
    script = (
        "import sys; from monitor.cli import main\n"
        "for command in ('db upgrade', '--help', 'users list', 'alerts list', 'models list', 'run --once'):\n"
        "    main(command.split(), standalone_mode=False)\n"
        "heavy = {'torch', 'numpy', 'celery', 'transformers', 'jieba', 'praw', 'flask', 'apprise'}\n"
        "sys.exit(', '.join(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
