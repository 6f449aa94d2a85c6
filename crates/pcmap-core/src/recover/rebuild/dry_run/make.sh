# shellcheck shell=sh
# Stands in for make, at the top and as $(MAKE), so that no makefile can drop these options.
# It marks the folder that the commands after it run in. It never fails, so that the makes above
# it go on where a library is not built yet.
here=${0%/*}
echo '@pcmap enter'
# shellcheck disable=SC2016
"$(cat "$here/program")" -n -B -k --no-print-directory --eval '$(info @pcmap in $(CURDIR))' \
    "$@" -j1 "MAKE=/bin/sh $0" ".SHELLFLAGS=$here/guard.sh"
echo '@pcmap leave'
