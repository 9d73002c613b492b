#!/usr/bin/env bash
# Installs Skewless as a user would, with the newest dependencies and no extras, and runs it outside the checkout.
# The argument is the folder of the development tools. `make test-install` passes it.
set -euo pipefail
tools=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# Nothing but the new environment is on the path, so there is no Java. The kernel cache starts empty.
as_user() { env -i PATH="$venv/bin" HOME="$work/home" "$@"; }

first_steps() {
  mkdir "$venv.work" && cd "$venv.work"
  as_user skewless demo --requests 300 --out demo
  as_user skewless init project
  as_user skewless test project
  as_user skewless catalog project --out site
  as_user skewless init draft --from project/data/shows.csv
  as_user skewless samples draft --scene main --out samples.parquet
  cd "$work"
}

echo "== From a wheel, built from the source distribution"
venv=$work/wheel
"$tools/uv" build --quiet -p "$tools/python" --out-dir dist "$root"
"$tools/uv" venv --quiet -p "$tools/python" "$venv"
"$tools/uv" pip install --quiet -p "$venv" dist/*.whl
first_steps

echo "== Types, as a user's script sees them"
cp "$root/tests/installation/typed_script.py" .
"$tools/mypy" --strict --python-executable "$venv/bin/python" typed_script.py

echo "== From the git URL of the last commit"
venv=$work/git
# A repository of its own: pip's partial clone of a shallow checkout makes git fetch without end.
git init --quiet repository
git -C "$root" archive HEAD | tar -x -C repository
git -C repository add --all
git -C repository -c user.name=test -c user.email=test@localhost commit --quiet --no-gpg-sign --message Test
"$tools/uv" venv --quiet -p "$tools/python" "$venv"
"$tools/python" -m pip --python "$venv" install --quiet --disable-pip-version-check --no-compile \
  "git+file://$work/repository"
first_steps
