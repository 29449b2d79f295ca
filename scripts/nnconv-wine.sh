#!/usr/bin/env bash
# Runs this checkout's nnconv on Windows Python under Wine, where OpenVINO has Intel's NPU compiler:
#
#     scripts/nnconv-wine.sh validate fixtures --device npu --compile-only
#     scripts/nnconv-wine.sh compile net.json --device npu --platform 4000 -o net.blob
#
# It needs x86-64 Linux with wine, micromamba and uv. The first run puts 1.8 GB in $NNCONV_WINE_DIR.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
home=${NNCONV_WINE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/nnconv-wine}
python_version=3.14

for tool in wine micromamba uv; do
    command -v "$tool" > /dev/null || { echo "error: $tool is not installed" >&2; exit 3; }
done

# No installer prompts, no debugger on a crash, and Microsoft's C runtime in place of Wine's.
export WINEPREFIX=$home/prefix WINEDEBUG=-all
export WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b"

if ! cmp -s "$root/pyproject.toml" "$home/installed.toml"; then
    {
        [ -e "$home/python/python.exe" ] || micromamba create --quiet --yes --prefix "$home/python" \
            --platform win-64 --channel conda-forge "python=$python_version"
        # Later versions of Typer load pydantic, which needs a DLL that Wine 8 lacks.
        uv pip install --quiet --target "$home/python/Lib/site-packages" --python-platform windows \
            --python-version "$python_version" --requirements "$root/pyproject.toml" "typer<0.21"
        # Without this module, Python does not ask WMI about the machine, which crashes Wine 8.
        rm -f "$home/python/DLLs/_wmi.pyd"
        wine winecfg -v win10
    } >&2
    cp "$root/pyproject.toml" "$home/installed.toml"
fi

# Python under Wine cannot start with a plain file as a standard stream, so both go through pipes.
export PYTHONPATH="Z:$root" PYTHONUTF8=1
{ wine "$home/python/python.exe" -m nnconv "$@" < /dev/null 2>&1 >&3 | cat >&2; } 3>&1 | cat
