#!/bin/sh
# Usage: conda-install.sh FOLDER PACKAGE=VERSION...
# Installs programs from conda-forge into FOLDER/bin, in place of what was there.
set -eu

folder=$1
shift

if ! command -v micromamba >/dev/null; then
	echo "micromamba is needed to install $*, and is not on PATH." >&2
	echo "Install it, or see docs/development.md for how to use your own binaries." >&2
	exit 1
fi

micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$PWD/$folder" "$@"
