# Set-up steps for the scripts in this folder. Each returns at once if its work is done already.
# shellcheck shell=bash

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
python=$venv/bin/python

# Tests and checks stay out of the developer's own kernels and tuning records.
export TULLE_CACHE_DIR=$root/build/cache

# Progress goes to standard error, and leaves standard output to the job itself.
say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# need_system_packages NAME...
need_system_packages() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here, so these are assumed to be installed: $*"
    return
  fi
  local name missing=() as_root=()
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
      missing+=("$name")
  done
  ((${#missing[@]} > 0)) || return 0

  say "Installing system packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo. As root: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  # One unreachable third-party source fails the update, though ours may be fine.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}. LLVM 19 comes with Debian 12 and Ubuntu 24.04."
}

# Prints what pyproject.toml requires for the build, the package and the extras named.
requirements() {
  "$python" - "$root/pyproject.toml" "$@" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    config = tomllib.load(file)
project = config["project"]
extras = [line for name in sys.argv[2:] for line in project["optional-dependencies"][name]]
print(*config["build-system"]["requires"], *project["dependencies"], *extras, sep="\n")
PYTHON
}

# need_python_packages EXTRA...
need_python_packages() {
  if [[ ! -x $venv/bin/pip ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "Python 3.11 or newer is needed, but python3 is $(python3 --version)"
    say "Creating $venv"
    python3 -m venv "$venv"
  fi
  local wanted installed=$venv/installed-requirements.txt
  wanted=$(requirements "$@")
  touch "$installed"
  if grep -qvxFf "$installed" <<<"$wanted"; then
    say "Installing Python packages: ${wanted//$'\n'/ }"
    "$python" -m pip install --quiet --requirement /dev/stdin <<<"$wanted" >&2
    echo "$wanted" >>"$installed"
  fi
}

# Makes `import tulle` and the `tulle` command in the environment use this source tree.
link_source_tree() {
  local site_packages=("$venv"/lib/python3*/site-packages)
  echo "$root/python" >"${site_packages[0]}/tulle-source.pth"
  if [[ ! -e $venv/bin/tulle ]]; then
    printf '#!/bin/sh\nexec "%s" -m tulle "$@"\n' "$python" >"$venv/bin/tulle"
    chmod +x "$venv/bin/tulle"
  fi
}

# need_tools EXTRA...: all that a build needs, and those extras of pyproject.toml.
need_tools() {
  need_system_packages g++ cmake ninja-build ccache python3-dev python3-venv \
    llvm-19-dev libzstd-dev zlib1g-dev libdmlc-dev libdlpack-dev libxxhash-dev libgtest-dev
  need_python_packages "$@"
  link_source_tree
}

# configure NAME OPTION...: makes build/NAME. From then on, Ninja reruns CMake when it has to.
configure() {
  local folder=$root/build/$1
  shift
  [[ -f $folder/build.ninja ]] && return
  say "Configuring $folder"
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DTULLE_BUILD_TESTS=ON "$@" >&2
}

configure_dev() { configure dev -DPython_EXECUTABLE="$python"; }

# build NAME [TARGET...]
build() {
  local folder=$root/build/$1
  shift
  ninja -C "$folder" "$@" >&2
}

# All that `import tulle` in the environment needs.
need_tulle() {
  need_tools scipy
  configure_dev
  build dev _core
}

# cached_pip ARGUMENT...: ccache serves a build that has the compiler of build/dev, not the one that
# Python was built with, and whose folder is as deep in its source tree.
cached_pip() {
  CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$root/build/dev/CMakeCache.txt") \
    "$python" -m pip "$@" --quiet --config-settings build-dir=build/wheel
}

# check_installation FOLDER REQUIREMENT: installs Tulle in a new environment, and runs it there.
check_installation() {
  say "Installing $2 in a clean environment"
  "$python" -m venv "$1"
  python=$1/bin/python cached_pip install "$2"
  "$1/bin/python" -I "$root/scripts/checks/installed.py"
  "$python" "$root/scripts/checks/libraries.py" "$("$1/bin/tulle" config --cmakedir)/../../.."
}

# run_cpp_tests NAME
run_cpp_tests() {
  ctest --test-dir "$root/build/$1" --parallel "$(nproc)" --output-on-failure --no-tests=error
}

has_gpu() {
  "$python" -c 'import ctypes, sys; sys.exit(ctypes.CDLL("libcuda.so.1").cuInit(0))' 2>/dev/null
}

# has_emulator NAME: it is built only where CMake has found a CUDA toolkit.
has_emulator() { ninja -C "$root/build/$1" -t query emulator &>/dev/null; }

# use_emulator NAME: for every command from here on.
use_emulator() { export LD_LIBRARY_PATH=$root/build/$1/emulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; }

# choose_gpu NAME: a real one if there is one, and otherwise the emulator. Sets gpu_report.
choose_gpu() {
  if grep -qiE '^TULLE_USE_CUDA:BOOL=(0|off)$' "$root/build/$1/CMakeCache.txt"; then
    gpu_report="skipped, because build/$1 was configured without a CUDA toolkit"
  elif has_gpu; then
    gpu_report="on a real GPU"
  elif has_emulator "$1"; then
    use_emulator "$1"
    gpu_report="on the emulator, because there is no GPU"
  else
    gpu_report="skipped, because there is no GPU and the emulator needs NVRTC and cuSPARSE"
  fi
  say "CUDA tests: $gpu_report"
}

# run_python_tests PYTEST_ARGUMENT...: each worker keeps a GPU context, so there are at most eight.
run_python_tests() {
  local workers
  workers=$(nproc)
  "$python" -m pytest --numprocesses "$((workers < 8 ? workers : 8))" --dist worksteal "$@"
}
