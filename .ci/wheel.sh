#!/usr/bin/env bash
# Installs dgs into a clean environment outside the checkout, from its wheel and then from a git
# URL, and uses it there. A dependency or data file that is not shipped fails this.
# It needs the development environment (`make lint` builds it) and a Docker engine.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
tools=$project/.venv/bin
place=$(mktemp -d)
unset PYTHONPATH DGS_WORKSPACE OPENAI_BASE_URL PREFECT_API_URL MLFLOW_TRACKING_URI
export PATH=$place/env/bin:$PATH

clean_up() {
    [ ! -x "$place/env/bin/dgs" ] || dgs stop >/dev/null || true
    rm -rf "$place"
}
trap clean_up EXIT
cd "$place"

# A fault in the mirror or the report only warns, and must fail here.
without_warnings() {
    echo "+ dgs $*"
    dgs "$@" >said 2>&1 && ! grep -q '^dgs: ' said || { cat said; return 1; }
}

echo "Building the source archive, and the wheel from that"
"$tools/uv" build --quiet --python "$tools/python" --out-dir dist "$project"

echo "Installing the wheel"
"$tools/uv" venv --quiet --python "$tools/python" env
# The tested versions. pip fetches torch, since its settings may lead to a build without CUDA.
"$tools/python" -m pip freeze --exclude-editable >tested.txt
"$tools/python" -m pip download --quiet --disable-pip-version-check --no-deps \
    --constraint "$project/constraints.txt" --dest wheels torch
"$tools/uv" pip install --quiet --python env --constraint tested.txt --find-links wheels dist/*.whl

echo "Comparing its files with the source, and importing every module"
python -W ignore - "$project" <<'PYTHON'
import importlib, pkgutil, sys, tomllib
from pathlib import Path

from dgs.environment import prepare_environment

prepare_environment()
project = Path(sys.argv[1])
settings = tomllib.loads((project / "pyproject.toml").read_text())
for source in map(project.joinpath, settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]):
    installed = Path(importlib.import_module(source.name).__file__).parent
    assert installed.is_relative_to(sys.prefix), installed
    for path in [source / "py.typed", *source.rglob("*")]:
        if "__pycache__" not in path.parts:
            assert (installed / path.relative_to(source)).exists(), f"The wheel lacks {path}"
    for module in pkgutil.walk_packages([str(installed)], f"{source.name}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
PYTHON

# The paper's method with its own encoder, then the defaults. Both end in guided steps.
short=(run tsp --sandbox docker --budget 4 --test-sets none)
without_warnings "${short[@]}" --method dgs --engine inline --set initial=2 warmup=1
without_warnings "${short[@]}" --max-evals 8 --set initial=2
without_warnings report latest
without_warnings ui
without_warnings completion bash

echo "Installing from a git URL, with the same dependencies"
mkdir clone
tar -xzf dist/*.tar.gz -C clone --strip-components 1
git -C clone init --quiet
git -C clone add --all
git -C clone -c user.name=ci -c user.email=ci@localhost commit --quiet --message "The source"
python -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps \
    "git+file://$place/clone"
rm -rf clone
without_warnings new mine
without_warnings doctor mine.py --sandbox docker
without_warnings run mine.py --sandbox docker --budget 2 --engine inline
echo "The wheel and the git URL both work."
