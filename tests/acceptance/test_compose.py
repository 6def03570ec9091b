"""docker-compose.yml, without a Docker engine: Compose checks the file, and its commands run directly."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import yaml
from servers import PASSWORD, ROOT, free_port, program, wait_for
from support import WORRYING, consent, write_dump

SECRETS = {"POSTGRES_PASSWORD": PASSWORD, "REDIS_PASSWORD": PASSWORD}


def compose(**variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config"]
    return subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services():
    done = compose(**SECRETS, SITE="monitor.example.org")
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_password(missing):
    done = compose(**SECRETS | {missing: ""})
    assert done.returncode
    assert missing in done.stderr


def test_only_the_proxy_is_open_and_nothing_is_unwatched(services):
    one_off = ["fetch-models", "migrate"]
    assert set(services) == {"postgres", "redis", "daemon", "worker", "gpu-worker", "web", "proxy", *one_off}
    ports = [(name, port.get("host_ip")) for name, service in services.items() for port in service.get("ports", ())]
    assert set(ports) == {("proxy", None), ("daemon", "127.0.0.1")}
    assert [name for name, service in services.items() if "outside" in service["networks"]] == [
        "daemon",
        "fetch-models",
        "proxy",
        "web",
    ]
    assert [name for name, service in services.items() if "healthcheck" not in service] == one_off
    assert "\nUSER monitor\n" in (ROOT / "Dockerfile").read_text()


def test_logs_rotate_and_metrics_can_be_scraped(services):
    assert all("max-size" in service["logging"]["options"] for service in services.values())
    assert int(services["postgres"]["shm_size"]) > 64 * 2**20
    assert services["daemon"]["environment"]["MONITOR_METRICS_HOST"] == "0.0.0.0"


@pytest.mark.parametrize("name", ["worker", "gpu-worker"])
def test_workers_read_the_fetched_encoders_and_start_without_them(services, name):
    fetcher, worker = services["fetch-models"], services[name]
    (written,) = fetcher["volumes"]
    assert written["target"] == fetcher["environment"]["HF_HOME"] == worker["environment"]["HF_HOME"]
    assert written | {"read_only": True} in worker["volumes"]
    assert worker["depends_on"]["fetch-models"]["required"] is False
    assert PASSWORD not in str(fetcher)


def test_the_systemd_unit_awaits_the_network_and_has_a_writable_cache():
    assert set((ROOT / "config/monitor.service").read_text().splitlines()) >= {
        "Wants=network-online.target",
        "CacheDirectory=monitor",
        "Environment=HF_HOME=/var/cache/monitor",
    }


def test_the_commands_and_health_checks_work(
    services, postgres_url, redis_url, processes, cli, hooks, tmp_path, monkeypatch
):
    def environment(name):
        local = {
            "@postgres:5432/monitor": "@" + postgres_url.partition("@")[2],
            "@redis:6379/": f"@{urlsplit(redis_url).netloc.partition('@')[2]}/",
            "/tmp/": f"{tmp_path}/{name}-",
            "/var/cache/monitor": f"{tmp_path}/encoders",
        }
        variables = services[name]["environment"]
        for theirs, ours in local.items():
            variables = {key: value.replace(theirs, ours) for key, value in variables.items()}
        return variables

    def healthy(name):
        check = services[name]["healthcheck"]["test"][1].replace("$$", "$")
        return (
            subprocess.run(["sh", "-c", check], env=os.environ | environment(name), capture_output=True).returncode == 0
        )

    processes.run(*services["migrate"]["command"], **environment("migrate"))
    processes.run("staff", "add", "sam", "--on-call", "--webhook", f"{hooks.url}/sam", **environment("daemon"))
    for name in ("daemon", "worker"):
        assert not healthy(name)
        processes.start(*services[name]["command"], **environment(name))
        wait_for(lambda name=name: healthy(name))
    monkeypatch.setenv("MONITOR_DATABASE_URL", postgres_url)
    cli("users", "add", *consent("ash"))
    cli("ingest", write_dump(tmp_path / "a.ndjson", ("ash", WORRYING)))
    assert wait_for(lambda: hooks.take("alerts")) == [("sam", "alerts", [(1, "new")])]
    port = free_port()
    server = processes.start(
        *services["web"]["command"], "--host", "127.0.0.1", "--port", str(port), **environment("web")
    )
    processes.await_log(server, "Serving")
    subprocess.run(
        [sys.executable, "-c", services["web"]["healthcheck"]["test"][-1].replace("8350", str(port))], check=True
    )
    without_gpu = environment("gpu-worker") | {"CUDA_VISIBLE_DEVICES": ""}
    assert "cuda is not available" in processes.run(*services["gpu-worker"]["command"], code=1, **without_gpu).stderr
