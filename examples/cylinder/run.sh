#!/bin/sh
# Solve the flow past a cylinder, then rebuild its velocity field from eight pressure taps.
# Usage: run.sh [FOLDER]. A folder that already holds the solved case is not solved again.
# OpenFOAM refuses a path with spaces.
set -eu

template=$(cd "$(dirname "$0")" && pwd)/case
folder=${1:-cylinder-run}

need() {
    command -v "$1" > /dev/null || { echo "$1 is not on the PATH. $2" >&2; exit 1; }
}
foam() {
    "$1" -case case > "case/log.$1" 2>&1 || { echo "$1 failed; see $folder/case/log.$1" >&2; exit 1; }
}

need fullfield "Install fullfield with its cfd extra."
mkdir -p "$folder"
cd "$folder"

if ! grep -qs '^End' case/log.icoFoam; then
    need icoFoam "Install OpenFOAM (on Debian, apt-get install openfoam) or source its etc/bashrc."
    if [ -e case ]; then
        echo "$folder/case exists but is not solved. Remove it, or name another folder." >&2
        exit 1
    fi
    export WM_PROJECT_DIR="${WM_PROJECT_DIR:-/usr/share/openfoam}"  # Debian's package sets no environment
    echo "Solving in $folder/case, which takes a minute or two." >&2
    cp -R "$template" case
    foam blockMesh
    foam icoFoam
fi

taps=case/postProcessing/probes
fullfield fit case --vars Ux,Uy,p --during 60:90 --sensors $taps --readings $taps -o cylinder.model.nc
fullfield reconstruct cylinder.model.nc $taps --times 90.25:110 -o rebuilt.pvd
fullfield score case rebuilt.pvd --model cylinder.model.nc
echo "Open $folder/rebuilt.pvd in ParaView." >&2
