# shellcheck shell=bash
# The makefile's shell runs this in place of each command, which is in $1.
#
# Even under -n, make runs the recipes of makefiles and included files, and lines that start with +.
# Of recipes, only those that start $(MAKE) are let through. A $(shell) is told from a recipe by
# having a pipe of its own for its output.
if [ ! -p /proc/$$/fd/1 ] || [ /proc/$$/fd/1 -ef "/proc/$PPID/fd/1" ]; then
    case $1 in
    *"${0%/*}/make.sh"*) ;;
    *) exit 0 ;;
    esac
fi
# These succeed and do nothing, so that a $(MAKE) after them is reached. Landlock would also let
# times and modes be changed.
for pcmap_program in touch chmod mkdir rmdir rm cp mv ln; do
    eval "$pcmap_program() { :; }"
done
eval "$1"
