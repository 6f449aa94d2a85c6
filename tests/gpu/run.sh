# shellcheck shell=bash
# The part of tests/gpu/record that tries `pcmap run` and `pcmap capture` as a user would.
# shellcheck disable=SC2154 # `record` sets out and pcmap.

# supervise NAME SCENARIO SECONDS OPTION...: starts `pcmap run` in a new folder NAME, and sets log
# and pid. It returns when the kernel is under way.
supervise() {
    local name=$1 scenario=$2 seconds=$3
    shift 3
    log=$out/$name.log
    has_time "$name" && mkdir "$name" && : >"$log" || return
    env -C "$name" CUDA_COREDUMP_SHOW_PROGRESS=1 "$pcmap" run "$@" -- \
        ../lineinfo "$scenario" "$seconds" >>"$log" 2>&1 &
    pid=$!
    await_line "$log" '^waiting' "$pid" || :
}

# ends NAME STATUS: waits for the process, and asks whether it has that exit status.
ends() {
    timeout "$STEP_SECONDS" tail --pid="$pid" -s 0.1 -f /dev/null || kill -KILL "$pid"
    wait "$pid"
    note "$1" "its exit status is $2" test $? = "$2"
    find "$1" -mindepth 1 -printf '%M %s %P\n' >"$out/$1.files.txt"
}

has_reports() {
    [[ $(grep -c 'for the report, run' "$log") == "$1" ]]
}

# has_dumps NAME COUNT: that many, and they and their folders are the owner's alone.
has_dumps() {
    [[ $(find "$1" -type f | wc -l) == "$2" && -z $(find "$1" -mindepth 1 ! -type p -perm /077) ]]
}

# Each gets two snapshots or more while its kernels run.
try_watch() {
    local scenario name
    if supervise watch.stuck flag_poll 8 --watch 1s; then
        ends watch.stuck 0
        note watch.stuck "it is reported once" has_reports 1
        note watch.stuck "two private dumps are left" has_dumps watch.stuck 2
    fi
    for scenario in working replayed idle; do
        name=watch.$scenario
        supervise "$name" "$scenario" 6 --watch 1s || return
        ends "$name" 0
        answer "$name" "$(grep -c 'All done' "$log")" "snapshots"
        note "$name" "it is not reported" has_reports 0
        note "$name" "nothing is left" test -z "$(ls -A "$name")"
    done
}

try_events() {
    local sent
    if supervise run.trap fault_trap 1; then
        ends run.trap 1
        note run.trap "the trap is reported, as proved" grep -q 'Trap at .*scenarios.cu' "$log"
        note run.trap "its dump is private" has_dumps run.trap 1
    fi
    if supervise run.sigterm flag_poll 8; then
        sent=$(date +%s%3N)
        kill -TERM "$pid"
        await_line "$log" 'got SIGTERM' "$pid"
        answer run.sigterm $(($(date +%s%3N) - sent)) "ms from SIGTERM to a whole dump"
        ends run.sigterm 143
        note run.sigterm "the report names the poll" grep -q 'a poll of' "$log"
    fi
    if supervise run.timeout flag_poll 8 --timeout 3s; then
        ends run.timeout 124
        note run.timeout "the report names the poll" grep -q 'a poll of' "$log"
    fi
}

try_capture() {
    local variables dumps command
    has_time twice || return
    mapfile -t variables < <("$pcmap" capture --env --dumps recommended | sed 's/^export //')
    if start twice flag_poll 7 "${variables[@]}"; then
        limited "$pcmap" capture "$pid" >>"$log" 2>&1
        limited "$pcmap" capture "$pid" >>"$log" 2>&1
        answer twice "$(find recommended -type p -printf %m)" "the mode of the driver's pipe"
        ends twice 0
        note twice "two requests give two dumps" test "$(grep -c 'All done' "$log")" = 2
        note twice "each has a private file" has_dumps recommended 2
        dumps=(recommended/*/*.nvcudmp)
        limited "$pcmap" hang "${dumps[-1]}" --since "${dumps[0]}" >"$out/twice.hang.txt" 2>&1
        note twice "--since sees no change" grep -q 'nothing has changed' "$out/twice.hang.txt"
    fi
    if start unprepared flag_poll 8 CUDA_ENABLE_USER_TRIGGERED_COREDUMP=0; then
        command=$("$pcmap" capture "$pid" 2>&1 | grep 'cuda-gdb -batch')
        limited env -C unprepared bash -c "$command" >"$out/unprepared.gdb.txt" 2>&1
        ends unprepared 0
        note unprepared "the suggested cuda-gdb command leaves one private file" has_dumps unprepared 1
        limited "$pcmap" hang unprepared >"$out/unprepared.hang.txt" 2>&1
        note unprepared "it shows the poll" grep -q 'a poll of' "$out/unprepared.hang.txt"
    fi
}

record_run() {
    local log pid
    try_watch
    try_events
    try_capture
}
