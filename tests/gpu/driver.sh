# shellcheck shell=bash
# The parts of tests/gpu/record that ask how the driver takes a dump, and what that costs a job.
# shellcheck disable=SC2154 # `record` sets out, work and pcmap.

# start NAME SCENARIO SECONDS VARIABLE...: runs a scenario in a new folder NAME, and sets log and pid.
start() {
    local name=$1 scenario=$2 seconds=$3
    shift 3
    log=$out/$name.log
    has_time "$name" && mkdir "$name" && : >"$log" || return
    env -C "$name" CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1 CUDA_COREDUMP_SHOW_PROGRESS=1 "$@" \
        ../lineinfo "$scenario" "$seconds" >>"$log" 2>&1 &
    pid=$!
    await_line "$log" '^waiting' "$pid"
}

# look NAME WHEN: lists the folder, and what the process has open in it.
look() {
    {
        echo "$2, at $(date +%s)"
        find "$1" -mindepth 1 -printf '  %M inode %i size %s %f\n'
        find "/proc/$pid/fd" -lname "$work/$1/*" -printf '  open %M %l\n' 2>/dev/null
    } >>"$out/$1.files.txt"
}

# ask NAME BYTES: writes to the pipe, and gives the driver time to answer.
ask() {
    timeout 3 dd if=/dev/zero of="$(find "$1" -type p)" bs="$2" count=1 status=none
    answer "$1" $? "the status of a write of $2 bytes"
    sleep 2
    answer "$1" "$(grep -c 'All done' "$log")" "dumps so far"
    look "$1" "after $2 bytes"
}

finish() {
    await_line "$log" '^finished' "$pid"
    timeout 5 tail --pid="$pid" -s 0.1 -f /dev/null || kill -KILL "$pid"
    wait "$pid"
    answer "$1" $? "the process's exit status"
    look "$1" "at the end"
}

record_driver() {
    local log pid small=CUDA_COREDUMP_GENERATION_FLAGS=$SMALL_DUMP
    if start requests flag_poll 12 "$small"; then
        look requests "at the start"
        note requests "the default pipe is corepipe_HOST_PID" test -p "requests/corepipe_${HOSTNAME}_$pid"
        ask requests 1
        ask requests 1
        answer requests "$(find requests -type f | wc -l)" "files from two requests"
        find requests -type f -exec mv {} {}.moved \;
        ask requests 2
        ask requests 1M
        finish requests
    fi
    if start no_flags flag_poll 4; then
        ask no_flags 1
        finish no_flags
    fi
    if start older_switches flag_poll 4 CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=0 CUDA_ENABLE_LIGHTWEIGHT_COREDUMP=1; then
        ask older_switches 1
        finish older_switches
    fi
    if start both_switches flag_poll 3 "$small,gzip_compress" CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION=0 CUDA_ENABLE_LIGHTWEIGHT_COREDUMP=1; then
        ask both_switches 1
        finish both_switches
    fi
    if start no_folder flag_poll 3 "$small" CUDA_COREDUMP_FILE=missing/dump; then
        ask no_folder 1
        finish no_folder
    fi
    start no_pipe_folder flag_poll 1 "$small" CUDA_COREDUMP_PIPE=missing/pipe
    finish no_pipe_folder
    if start default_pipe flag_poll 6 "$small"; then
        note default_pipe "pcmap capture gets a dump" limited "$pcmap" capture "$pid"
        note default_pipe "and a second" limited "$pcmap" capture "$pid"
        answer default_pipe "$(find default_pipe -type f | wc -l)" "files from two captures"
        finish default_pipe
    fi
    head -1 /proc/driver/nvidia/version >>"$out/versions.txt"
    ldconfig -p | awk '/libcuda\.so\.1/ { print $NF }' | xargs realpath >>"$out/versions.txt"
}

record_cost() {
    local round small=CUDA_COREDUMP_GENERATION_FLAGS=$SMALL_DUMP
    for round in 1 2; do
        has_time cost || return
        answer cost "$round" "alone: $(limited ./healthy)"
        answer cost "$round" "dumps on request: $(limited env "$small" CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1 ./healthy)"
        answer cost "$round" "dumps on faults: $(limited env "$small" CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 ./healthy)"
        answer cost "$round" "pcmap run: $(limited "$pcmap" run -- ./healthy)"
    done
    has_time cost && answer cost 1 "pcmap run --watch 300ms: $(limited "$pcmap" run --watch 300ms -- ./healthy)"
}
