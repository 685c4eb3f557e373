# shellcheck shell=bash
# Keeps rc files from harming the person's history. Our shells read none of it, so whatever wrote
# their history out would put next to nothing in its place.

# No file can have this name, so a copy or a move of "$HISTFILE" fails instead of carrying nothing.
__mw_no_history=/dev/null/history

# Stands in for the builtin, which it calls for all but reading and writing files.
__mw_replace_history() {
    # shellcheck disable=SC2317 # rc files call it.
    function history {
        [[ $* =~ (^| )-[a-z]*[anrw] ]] || builtin history "$@" 2>/dev/null
    }
}

__mw_before_rc() {
    __mw_replace_history
    HISTFILE=$__mw_no_history
    # Giving HISTFILESIZE a number shortens the file at once. This variable never holds one.
    builtin unset HISTFILESIZE
    builtin declare -gn HISTFILESIZE=BASH_COMMAND
    # `builtin history` would get round the function.
    builtin enable -n history
}

# Sets __mw_reached to the text $1, followed by that of every function which it may call.
__mw_reach() {
    builtin local pending="$1" seen=' ' word words IFS=' '
    __mw_reached=''
    while [[ $pending ]]; do
        __mw_reached+=$pending$'\n'
        builtin read -ra words <<<"${pending//[^[:alnum:]_:.-]/ }"
        pending=''
        for word in ${words[@]+"${words[@]}"}; do
            if [[ $word != __mw_* && $word != history && $seen != *" $word "* ]] && builtin declare -F -- "$word" >/dev/null; then
                seen+="$word " pending+=$(builtin declare -f -- "$word")$'\n'
            fi
        done
    done
}

# $1 is the EXIT trap as `trap -p` prints it.
__mw_after_rc() {
    builtin unset -n HISTFILESIZE
    builtin export -n BASH_COMMAND
    builtin enable history
    __mw_replace_history
    # A shell started from this one inherits an exported HISTFILE, and so has no history either.
    [[ ! ${HISTFILE+set} || ${HISTFILE@a} != *x* ]] || builtin export -f history
    # A trap that deals with history may write it by any means, such as `history >file`.
    __mw_reach "$1"
    [[ ! $__mw_reached =~ history|HISTFILE|(^|[^[:alnum:]_])fc[[:space:]] ]] || builtin trap - EXIT
    # Prompt frameworks read the last command with the builtin, so it stays unless they also write with it.
    __mw_reach "${PROMPT_COMMAND[*]-} ${precmd_functions[*]-} ${preexec_functions[*]-}"
    [[ ! $__mw_reached =~ (builtin|command)[[:space:]]+history[[:space:]]+-[a-z]*w ]] || builtin enable -n history
}
