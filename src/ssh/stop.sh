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

# Sends the signal $1 to the processes marked $2. A whole group gets it at once, so that no subshell
# lives to start its next command. The group $3 is the shell's own, and is spared.
signal_marked() {
    for pid in $(marked "$2"); do
        group=$(stat_field "$pid" 3)
        if [ "${group:-$3}" = "$3" ]; then kill -s "$1" "$pid"; else kill -s "$1" -- "-$group"; fi
    done 2>/dev/null
}

# Ends the processes marked $1, sparing the group $2: TERM, and KILL a second later.
end_marked() {
    signal_marked TERM "$1" "$2"
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        [ -n "$(marked "$1")" ] || return 0
        sleep 0.1
    done
    signal_marked KILL "$1" "$2"
}

# Stops the current command, marked $1, of the interactive shell $2, in the way that the host does locally.
stop_command() {
    front=$(stat_field "$2" 6)
    kill -s INT "$2"
    kill -s URG "$2"
    [ "${front:-$2}" = "$2" ] || kill -s TERM -- "-$front"
    end_marked "$1" "$2"
    [ "${front:-$2}" = "$2" ] || kill -s KILL -- "-$front"
}

# Ends the interactive shell $2, and everything marked $1.
end_session() {
    kill -s HUP "$2"
    end_marked "$1" "$2"
}
