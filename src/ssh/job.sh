# shellcheck shell=sh disable=SC2154
# Runs one job on the far side. The server puts the variables and the functions `enter` and `job`
# before this, and stop.sh. Marks on both streams set the job's output apart from what rc files
# print, and carry its exit code, which ssh's own 255 could not.

mark() {
    printf '\033]133;%s;mw=%s;%s\007' "$1" "$secret" "$2" >&5
    printf '\033]133;%s;mw=%s;%s\007' "$1" "$secret" "$2"
}

exec 4<&0 5>&2 2>/dev/null
shell='' stopping=''
# `command -v` would cost a process.
IFS=:
for folder in $PATH; do
    [ -n "$shell" ] || [ ! -x "$folder/bash" ] || shell=$folder/bash
done
unset IFS
if [ -n "$shell" ]; then
    options=--norc
elif [ -n "$portable" ]; then
    shell=sh options=+e
else
    mark X bash
    exit
fi
enter || { mark X cwd; exit; }

trap : TERM
trap 'stopping=1' USR1
# Standard input closes on a timeout, a cancellation, the server's end and a dropped link alike.
(
    trap '' TERM
    read -r _ <&4
    kill -s USR1 $$
    kill -s TERM 0
    end_marked "$marker" $$ $$
    kill -s KILL 0
) >/dev/null 5>&- &
watchdog=$!

mark S ''
job "$shell" "$options"
status=$?
[ -z "$stopping" ] || wait "$watchdog"
kill -s KILL "$watchdog"
mark D "$status"
exit
