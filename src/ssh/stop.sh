# shellcheck shell=sh
# Runs on the far side, to end what a command started there.

# Prints the processes whose environment has the entry $1. That finds daemons too, where there is a /proc.
marked() {
    grep -lF -- "$1" /proc/[0-9]*/environ 2>/dev/null | cut -d / -f 3
}

# Prints field $2 of the process $1, counting from its state: 3 is its group, 6 its terminal's foreground group.
stat_field() {
    sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d ' ' -f "$2"
}

# Sends the signal $1 to the group $2, if that is one: to kill, 1 would mean every process.
signal_group() {
    [ "${2:-0}" -gt 1 ] && kill -s "$1" -- "-$2"
}

# Sends the signal $1 to the processes marked $2. A whole group gets it at once, so that no subshell
# lives to start its next command. The group $3 is the shell's own, and is spared; the group $4 has had
# the signal. None gets it twice, which would cut short what a program does to tidy up.
signal_marked() {
    reached=" ${4-} "
    for pid in $(marked "$2"); do
        group=$(stat_field "$pid" 3)
        case $reached in *" $group "*) continue ;; esac
        if [ "$group" != "$3" ] && signal_group "$1" "$group"; then
            reached="$reached$group "
        else
            kill -s "$1" "$pid"
        fi
    done 2>/dev/null
}

# Ends the processes marked $1, sparing the group $2: TERM, unless they are in the group $3, and KILL a second later.
end_marked() {
    signal_marked TERM "$1" "$2" "${3-}"
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        [ -n "$(marked "$1")" ] || return 0
        sleep 0.1
    done
    signal_marked KILL "$1" "$2"
}

# Whether the process $2 is the shell of the session marked $1. Behind a name that stands for several
# machines, a new connection may have reached one where that id is a stranger's.
is_session() {
    [ "$2" -gt 1 ] || return
    if [ -e /proc/self/environ ]; then cat "/proc/$2/environ"; else ps eww -p "$2"; fi 2>/dev/null |
        tr '\0 ' '[\n*]' | grep -qxF -- "$1"
}

# Stops the current command, marked $3, of the shell $2 of the session marked $1, in the way that the host does locally.
stop_command() {
    is_session "$1" "$2" || return
    front=$(stat_field "$2" 6)
    kill -s INT "$2"
    kill -s URG "$2"
    [ "$front" != "$2" ] || front=''
    signal_group TERM "$front"
    end_marked "$3" "$2" "$front"
    signal_group KILL "$front"
}

# Ends the shell $2, and everything else of the session marked $1.
end_session() {
    ! is_session "$1" "$2" || kill -s HUP "$2"
    end_marked "$1" "$2"
}
