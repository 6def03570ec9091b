#!/usr/bin/env bash
# Installs the programs that the tests need, where they are missing: PostgreSQL, Redis, SQLite's shell, Docker Compose
# and Chromium. conda-forge's builds go into .tools and need no privileges; Debian's need root or sudo.
set -euo pipefail
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
PATH="$PATH:$tools/bin"
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

from_conda() {
  local verb=create
  [ -d "$tools/conda-meta" ] && verb=install
  "$conda" "$verb" --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "$1"
}

from_debian() {
  if ! command -v apt-get >/dev/null; then
    echo "$1 is missing. Install it, or install micromamba, and run this again." >&2
    exit 1
  fi
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
}

# install DEBIAN_NAME [CONDA_NAME]
install() {
  echo "Installing $1" >&2
  # Under root, PostgreSQL runs as nobody, who may not be able to read this folder.
  if [ -z "$conda" ] || { [ "$1" = postgresql ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; }; then
    from_debian "$1"
  else
    from_conda "${2:-$1}"
  fi
}

command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install postgresql
command -v redis-server >/dev/null || install redis-server
command -v sqlite3 >/dev/null || install sqlite3 sqlite
command -v docker-compose >/dev/null || install docker-compose
[ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null || from_debian chromium
