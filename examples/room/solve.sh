#!/bin/sh
# Solve the room for each row of a table with the columns case,fan,Tin,Q, in FOLDER/case.
# Usage: solve.sh TABLE FOLDER [LEAK]. A leak lets the walls lose heat. Cases that exist are left as they are.
# OpenFOAM refuses a path with spaces.
set -eu

template=$(cd "$(dirname "$0")" && pwd)/case
command -v blockMesh > /dev/null || { echo "Install OpenFOAM, or source its etc/bashrc." >&2; exit 1; }
export WM_PROJECT_DIR="${WM_PROJECT_DIR:-/usr/share/openfoam}"  # Debian's package sets no environment

mkdir -p "$2"
tail -n +2 "$1" | while IFS=, read -r name fan Tin Q; do
    case=$2/$name
    [ -e "$case" ] && continue
    cp -R "$template" "$case"
    echo "fan $fan; Tin $Tin; Q $Q; leak ${3:-0};" > "$case/parameters"
    for program in blockMesh buoyantBoussinesqSimpleFoam; do
        $program -case "$case" > "$case/log.$program" 2>&1 || { echo "See $case/log.$program" >&2; exit 1; }
    done
done
