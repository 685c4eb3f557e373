# shellcheck shell=bash disable=SC2016,SC2034,SC2064,SC2139,SC2154,SC2178
# Tells the keeper where commands start and end, and keeps unjudged keys from the line editor.
# src/keeper/marks.rs lists the marks. `builtin` and /dev/tty are used throughout, since commands
# may define functions of any name and redirect the shell's streams. bash copies a function at
# every call, so what is rarely needed is kept out of those that run for each command.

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

# On a remote host the command comes through the terminal.
__mw_fetch() {
    builtin local early TMOUT=0
    IFS=$'\035' builtin read -rs -d $'\036' -p $'\e]133;I;mw='"$__mw_secret"$';\a' \
        early MCP_WEZTERM_COMMAND __mw_text </dev/tty 2>/dev/tty
    builtin printf -v __mw_text %b "$__mw_text"
    builtin export MCP_WEZTERM_COMMAND
}

# $1 is the last command's status, which this one is to see.
__mw_start() {
    [[ $__mw_file ]] || __mw_fetch
    __mw_running=1
    ((${#BASH_ALIASES[@]} == 0)) || __mw_hide_aliases
    builtin trap '{ __mw_abandon; } 2>/dev/null' URG
    __mw_mark S
    builtin return "$1"
}

# The policy judged programs, so an alias with the name of one is put aside until the command is over.
__mw_hide_aliases() {
    builtin local name text="${__mw_text-}" key="${PATH-}:${!BASH_ALIASES[*]}"
    [[ ! $__mw_file ]] || builtin read -rN 4096 text <"$__mw_file" || :
    # A program may have been installed since, so the others are looked up again when they are used.
    for name in ${__mw_others[@]+"${__mw_others[@]}"}; do
        if [[ $text == *"$name"* ]] && builtin type -P -- "$name" >/dev/null; then __mw_alias_key=''; fi
    done
    if [[ $key != "$__mw_alias_key" ]]; then
        __mw_alias_key=$key __mw_shadows=() __mw_others=()
        for name in "${!BASH_ALIASES[@]}"; do
            if builtin type -P -- "$name" || builtin compgen -b -X "!$name"; then
                __mw_shadows+=("$name")
            else
                __mw_others+=("$name")
            fi
        done >/dev/null 2>&1
    fi
    for name in ${__mw_shadows[@]+"${__mw_shadows[@]}"}; do
        __mw_hidden+=("$name" "${BASH_ALIASES[$name]}")
        builtin unalias -- "$name"
    done
}

# $@ is names and texts in turn. One that the command has defined anew keeps its new text.
__mw_restore_aliases() {
    while (($#)); do
        [[ ${BASH_ALIASES[$1]+set} ]] || builtin alias -- "$1=$2"
        builtin shift 2
    done
    __mw_hidden=()
}

__mw_end() {
    __mw_settle
    __mw_mark D "$1;$__mw_folder"
    builtin return "$1"
}

# Drops the rest of a command that the keeper's interrupt did not end.
__mw_abandon() {
    [[ ${BASH_SOURCE[*]} == */dev/fd/216 ]] || builtin return 0
    builtin trap - INT
    builtin kill -INT $$
}

# Under `set -e` a failure ends the command, where it would have ended the shell: the ERR trap
# returns from one function or file after another. This says whether it is to return, with $1.
__mw_failed() {
    [[ $- != *e* || ! $__mw_running || $BASH_SUBSHELL != 0 ]] || { __mw_failure=$1 && builtin set +e; }
    [[ $- != *e* || ! $__mw_shielded ]] || builtin exit "$1"
    [[ $__mw_failure && ${#FUNCNAME[@]} -gt 1 ]]
}

# The keeper calls this before a command that may use `set -e`. The trap is not there all the time,
# because bash never runs an ERR trap again once a timeout has interrupted one.
__mw_arm() {
    builtin local status="$1" persons_trap="$2"
    [[ ! $persons_trap ]] || builtin return "$status"
    builtin set -E
    __mw_armed=1 __mw_known=''
    [[ ! ${3-} ]] || __mw_shield "$status"
    builtin trap "$__mw_on_error" ERR
    builtin return "$status"
}

# Under `set -e` an unset variable ends the shell without any trap. So the command is run where bash
# ignores that option, and the ERR trap alone stands in for it, if it is seen to work there and
# no function that the command calls could replace it.
__mw_shield() {
    builtin local text risks='[[:space:]](ERR|err|eval|source|errtrace|\+[[:alpha:]]*E)[^[:alnum:]_]|    \. '
    [[ $__mw_file ]] || builtin return 0
    text=$(<"$__mw_file")
    ((${#text} < 16384)) || builtin return 0
    __mw_reach "$text"
    [[ ! ${__mw_reached:${#text}} =~ $risks ]] || builtin return 0
    \command eval '\builtin trap __mw_shielded=1 ERR; \builtin false' && :
    [[ $__mw_shielded ]] || builtin return 0
    __mw_inner="\\builtin trap \"\$__mw_on_error\" ERR; __mw_return $1 && :; \\builtin . /dev/fd/216"
    __mw_compose '\command eval "$__mw_inner"' ' && :'
}

__mw_return() {
    builtin return "$1"
}

# The keeper calls this before a command in whose output job control would announce jobs.
__mw_quiet() {
    builtin local status="$?"
    [[ $- != *m* ]] || { __mw_monitor=1 && builtin set +m; }
    builtin return "$status"
}

# Sets __mw_now to all that __mw_install sees to.
__mw_look() {
    __mw_now="$-$BASHOPTS${PWD-}${PS0-}${PS1-}${PROMPT_COMMAND[*]-}${HISTFILE-}${__mw_run-}"
}

__mw_settle() {
    __mw_running=''
    [[ ! ${__mw_hidden+set} ]] || __mw_restore_aliases "${__mw_hidden[@]}"
    __mw_look
    [[ $__mw_now == "$__mw_known" ]] || __mw_install
}

# Commands and rc files replace prompts and hooks. This puts ours back.
__mw_install() {
    # As in a script, `set -e` lasts as long as its command.
    builtin set +e
    [[ ! $__mw_armed ]] || builtin trap - ERR
    [[ ! $__mw_monitor ]] || builtin set -m
    __mw_armed='' __mw_monitor='' __mw_failure='' __mw_shielded=''
    __mw_escape "${PWD-}"
    __mw_folder=$__mw_safe

    # Unlike an assignment, these let the function go on when a variable is read-only.
    builtin declare -g HISTFILE="$__mw_no_history" || :
    [[ ${HISTIGNORE-} == *__mw_* ]] || builtin declare -g HISTIGNORE="*__mw_*${HISTIGNORE:+:$HISTIGNORE}" || :
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
        # Assigning to PROMPT_COMMAND replaces element 0 only.
        [[ ${PROMPT_COMMAND[999]-} ]] ||
            builtin printf -v 'PROMPT_COMMAND[999]' '{ __mw_prompt "$?"; } 2>/dev/null' || __mw_mark X hooks
    elif [[ ${PROMPT_COMMAND-} != *__mw_prompt* ]]; then
        PROMPT_COMMAND=$'__mw_status=$?\n'${PROMPT_COMMAND-}$'\n{ __mw_prompt "$__mw_status"; } 2>/dev/null'
    fi
    # The marks stay in variables that are not exported, so a shell started from this one has none.
    __mw_ready=$'\e]133;B;mw='"$__mw_secret;" __mw_began=$'\e]133;C;mw='"$__mw_secret"$';\a'
    builtin shopt -s promptvars
    [[ ${PS1-} == *'${__mw_ready'* ]] || PS1+='\[${__mw_ready:+$__mw_ready$?\a}\]'
    [[ ${PS0-} == *'${__mw_began'* ]] || PS0+='${__mw_began-}'
    builtin export -n PROMPT_COMMAND __mw_ready __mw_began
    __mw_compose '\builtin . /dev/fd/216' ''
    __mw_look
    __mw_known=$__mw_now
}

# Sets __mw_run, around the command $1 that sources the text, and $2 that follows it. The text is
# sourced at the top level: inside a function, `declare` would be local. It comes through a
# descriptor, since every error message names the file.
__mw_compose() {
    builtin local start='__mw_start "$?" && :' source="$1"' 216<"$__mw_file"'
    [[ $__mw_file ]] || source="$1"' 216<<<"$__mw_text"'
    if [[ $- == *x* ]]; then
        start="{ $start; } 2>/dev/null" source="{ $source 2>&217 217>&-$2; } 217>&2 2>/dev/null"
    else
        source+=$2
    fi
    __mw_run="$start; $source; { __mw_end \"\$?\" && :; } 2>/dev/null"
}

# Hands $1 to the keeper, which judges it.
__mw_hand_back() {
    builtin local rest="$1"
    while [[ $rest ]]; do
        __mw_escape "${rest:0:1000}"
        __mw_mark L "$__mw_safe"
        rest=${rest:1000}
    done
}

# The sweep: reads the terminal until the keeper repeats a fresh number. Whatever came before that is
# input which the last program left unread. No input can have the number, even if an agent knows
# the secret and has forged marks.
__mw_prompt() {
    __mw_settle
    builtin local unread='' piece TMOUT=0 number="${SRANDOM-$RANDOM$RANDOM}"
    builtin local ask=$'\e]133;G;mw='"$__mw_secret;$1;$number;$$;${!:+1};$__mw_folder"$'\a'
    until [[ $unread == *"$number"$'\036' ]]; do
        # As a prompt, the mark goes out only once echo is off.
        IFS='' builtin read -rs -d $'\036' -p "$ask" piece 0<>/dev/tty 2>&0 || (($? > 128)) || builtin exit
        unread+=$piece$'\036' ask=''
    done
    [[ $unread == "$number"? ]] || __mw_hand_back "${unread%"$number"?}"
    __mw_mark A
}

builtin readonly -f __mw_mark __mw_escape __mw_fetch __mw_start __mw_end __mw_abandon __mw_failed \
    __mw_arm __mw_quiet __mw_look __mw_settle __mw_install __mw_hand_back __mw_prompt \
    __mw_hide_aliases __mw_restore_aliases __mw_shield __mw_return __mw_compose
__mw_running='' __mw_armed='' __mw_monitor='' __mw_known='' __mw_alias_key='' __mw_hidden=()
__mw_on_error='{ ! __mw_failed "$?" || builtin return "$__mw_failure"; } 2>/dev/null'
builtin unset TMOUT 2>/dev/null
__mw_after_rc "$(builtin trap -p EXIT)" 2>/dev/null
__mw_install 2>/dev/null
