# shellcheck shell=bash disable=SC2016,SC2034,SC2154,SC2178
# Tells the host where commands start and end, and keeps unjudged keys from the line editor.
# src/host/marks.rs lists the marks. `builtin` and /dev/tty are used throughout, since commands
# may define functions of any name and redirect the shell's streams.

__mw_mark() {
    builtin printf '\033]133;%s;mw=%s;%s\007' "$1" "$__mw_secret" "${2-}" >/dev/tty
}

# Sets __mw_safe to $1 without the bytes that would end a mark.
__mw_escape() {
    __mw_safe=${1//\%/%25}
    __mw_safe=${__mw_safe//$'\e'/%1B} __mw_safe=${__mw_safe//$'\a'/%07}
    __mw_safe=${__mw_safe//$'\n'/%0A} __mw_safe=${__mw_safe//$'\030'/%18}
    __mw_safe=${__mw_safe//$'\032'/%1A}
}

__mw_start() {
    builtin local status=$?
    if [[ ! $__mw_file ]]; then
        builtin local early TMOUT=0
        IFS=$'\035' builtin read -rs -d $'\036' -p $'\e]133;I;mw='"$__mw_secret"$';\a' \
            early MCP_WEZTERM_COMMAND __mw_text </dev/tty 2>/dev/tty
        builtin printf -v __mw_text %b "$__mw_text"
        builtin export MCP_WEZTERM_COMMAND
    fi
    __mw_running=1
    __mw_mark S
    builtin return "$status"
}

# Ends the agent's command with the status $1.
__mw_end() {
    __mw_settle
    __mw_escape "${PWD-}"
    __mw_mark D "$1;$__mw_safe"
    __mw_install
    builtin return "$1"
}

# Drops the rest of a command that has trapped or ignored the host's interrupt.
__mw_abandon() {
    builtin trap - INT
    builtin kill -INT $$
}

# Under `set -e` a failure ends the command, where it would have ended the shell: the ERR trap
# returns from one function or file after another. This says whether it is to return, with $1.
__mw_failed() {
    [[ $- != *e* || ! $__mw_running || $BASH_SUBSHELL != 0 ]] || { __mw_failure=$1 && builtin set +e; }
    [[ $__mw_failure && ${#FUNCNAME[@]} -gt 1 ]]
}

# The host calls this before a command that may use `set -e`. The trap is not there all the time,
# because bash never runs an ERR trap again once a timeout has interrupted one.
__mw_arm() {
    builtin local status=$1 persons_trap=$2
    [[ ! $persons_trap ]] || builtin return "$status"
    builtin set -E
    __mw_armed=1
    builtin trap '{ ! __mw_failed "$?" || builtin return "$__mw_failure"; } 2>/dev/null' ERR
    builtin return "$status"
}

# The host calls this before a command in whose output job control would announce jobs.
__mw_quiet() {
    builtin local status=$?
    [[ $- != *m* ]] || { __mw_monitor=1 && builtin set +m; }
    builtin return "$status"
}

__mw_settle() {
    __mw_running='' __mw_failure=''
    # As in a script, `set -e` lasts as long as its command.
    builtin set +e
    [[ ! $__mw_armed ]] || builtin trap - ERR
    [[ ! $__mw_monitor ]] || builtin set -m
    __mw_armed='' __mw_monitor=''
}

# Reads the terminal until the host sends the secret. Whatever came before that is input which the
# last program left unread, and goes back to the host to be judged.
__mw_guard() {
    builtin local unread='' piece ask TMOUT=0
    __mw_escape "${PWD-}"
    ask=$'\e]133;G;mw='"$__mw_secret;$1;$$;${!:+1};$__mw_safe"$'\a'
    until [[ $unread == *"$__mw_secret"$'\036' ]]; do
        # As a prompt, the mark goes out only once echo is off.
        IFS='' builtin read -rs -d $'\036' -p "$ask" piece </dev/tty 2>/dev/tty ||
            (($? > 128)) || builtin exit
        unread+=$piece$'\036' ask=''
    done
    unread=${unread%"$__mw_secret"?}
    while [[ $unread ]]; do
        __mw_escape "${unread:0:1000}"
        __mw_mark L "$__mw_safe"
        unread=${unread:1000}
    done
    __mw_mark A
}

# Commands and rc files replace prompts and hooks, so this runs again before every prompt.
__mw_install() {
    # Unlike an assignment, these let the function go on when a variable is read-only.
    builtin declare -g HISTFILE=/dev/null || :
    [[ ${HISTIGNORE-} == *__mw_* ]] || builtin declare -g HISTIGNORE="*__mw_*${HISTIGNORE:+:$HISTIGNORE}" || :
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
        # Assigning to PROMPT_COMMAND replaces element 0 only.
        [[ ${PROMPT_COMMAND[999]-} ]] || builtin printf -v 'PROMPT_COMMAND[999]' '{ __mw_prompt; } 2>/dev/null' ||
            __mw_mark X hooks
    elif [[ ${PROMPT_COMMAND-} != *__mw_prompt* ]]; then
        PROMPT_COMMAND=$'__mw_status=$?\n'${PROMPT_COMMAND-}$'\n{ __mw_prompt "$__mw_status"; } 2>/dev/null'
    fi
    # The marks stay in variables that are not exported, so a shell started from this one has none.
    __mw_ready=$'\e]133;B;mw='"$__mw_secret;" __mw_began=$'\e]133;C;mw='"$__mw_secret"$';\a'
    builtin shopt -s promptvars
    [[ ${PS1-} == *'${__mw_ready'* ]] || PS1+='\[${__mw_ready:+$__mw_ready$?\a}\]'
    [[ ${PS0-} == *'${__mw_began'* ]] || PS0+='${__mw_began-}'
    builtin export -n PROMPT_COMMAND __mw_ready __mw_began

    # Sourced at the top level: inside a function, `declare` would be local. Through a descriptor,
    # since every error message names the file.
    builtin local source='\builtin . /dev/fd/216 216<"$__mw_file"'
    [[ $__mw_file ]] || source='\builtin . /dev/fd/216 216<<<"$__mw_text"'
    [[ $- != *x* ]] || source="{ $source 2>&217 217>&-; } 217>&2 2>/dev/null"
    __mw_run="{ __mw_start && :; } 2>/dev/null; $source; { __mw_end \"\$?\" && :; } 2>/dev/null"
    builtin trap '{ [[ ${BASH_SOURCE[*]-} != */dev/fd/216 ]] || __mw_abandon; } 2>/dev/null' URG
}

__mw_prompt() {
    builtin local status=${1-$?}
    __mw_settle
    __mw_install
    __mw_guard "$status"
}

builtin readonly -f __mw_mark __mw_escape __mw_start __mw_end __mw_abandon __mw_failed __mw_guard \
    __mw_arm __mw_quiet __mw_settle __mw_install __mw_prompt
__mw_running='' __mw_failure='' __mw_armed='' __mw_monitor=''
builtin unset TMOUT 2>/dev/null
__mw_install 2>/dev/null
