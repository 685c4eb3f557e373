# The zsh form of hooks.bash, which explains the parts that the two share.

__mw_mark() {
    builtin printf '\033]133;%s;mw=%s;%s\007' "$1" "$__mw_secret" "${2-}" >/dev/tty
}

__mw_escape() {
    builtin emulate -L zsh -o extendedglob
    builtin local MATCH MBEGIN MEND
    __mw_safe=${1//(#m)[%$'\e\a\n\030\032']/%${(l:2::0:)$(([##16] #MATCH))}}
}

__mw_start() {
    builtin local code=$?
    __mw_running=1 __mw_shielded=''
    __mw_hide_aliases
    __mw_mark S
    builtin return $code
}

__mw_hide_aliases() {
    builtin emulate -L zsh
    builtin local name
    for name in ${(k)aliases} ${(k)galiases}; do
        if ((${+commands[$name]} || ${+builtins[$name]})); then __mw_hidden+=($name); fi
    done
    ((!$#__mw_hidden)) || builtin disable -a -- $__mw_hidden
}

__mw_end() {
    [[ -n $__mw_running ]] || builtin return $1
    __mw_running=''
    builtin unsetopt errexit
    __mw_escape "${PWD-}"
    __mw_mark D "$1;$__mw_safe"
    __mw_install
    builtin return $1
}

# One that an earlier command or an rc file defined, and which may set traps or options.
__mw_calls_function() {
    builtin emulate -L zsh
    builtin local word text="$(<$__mw_file)"
    for word in ${=text//[^[:alnum:]_:.-]/ }; do
        [[ $word == (__mw_shield|kill) ]] || ((!${+functions[$word]})) || builtin return 0
    done
    builtin return 1
}

__mw_shield() {
    [[ -o errexit ]] && ! __mw_calls_function || builtin return 0
    builtin unsetopt errexit
    # The trap is tried first, since an earlier command may have replaced it.
    __mw_shielded=asked
    builtin false
    [[ $__mw_shielded == yes ]] || { __mw_shielded='' && builtin setopt errexit; }
}

__mw_abandon() {
    builtin trap - INT
    builtin kill -INT $$
}

__mw_sweep() {
    builtin emulate -L zsh
    builtin unsetopt multibyte
    builtin trap '' INT
    builtin local unread='' piece ask number=$RANDOM${epochtime[2]}
    __mw_escape "$PWD"
    ask=$'\e]133;G;mw='"$__mw_secret;$1;$number;$$;;$__mw_safe"$'\a'
    until [[ $unread == *"$number"$'\036' ]]; do
        IFS='' builtin read -rs -d $'\036' "piece?$ask" </dev/tty || builtin exit
        unread+=$piece$'\036' ask=''
    done
    unread=${unread%"$number"?}
    while [[ -n $unread ]]; do
        __mw_escape "${unread[1,1000]}"
        __mw_mark L "$__mw_safe"
        unread=${unread[1001,-1]}
    done
    __mw_mark A
    __mw_swept=1
}

__mw_began() {
    __mw_mark C
}

# The line editor is about to read. An interrupt or another hook's error can have skipped the sweep.
__mw_ready() {
    builtin local code=$?
    [[ $CONTEXT == start ]] || builtin return 0
    [[ -n $__mw_swept ]] || __mw_prompt $code
    __mw_swept=''
    __mw_mark B 0
}

__mw_install() {
    [[ ${(t)HISTFILE-} == *readonly* ]] || builtin unset HISTFILE
    # With this, zsh writes no history file, even one that is named to `fc -W`.
    [[ ${(t)SAVEHIST-} == *readonly* ]] || SAVEHIST=0
    [[ ${(t)TMOUT-} == *readonly* ]] || builtin unset TMOUT
    builtin setopt histignorespace nonotify
    __mw_run='{ __mw_start && :; } 2>/dev/null; { \builtin . /dev/fd/$__mw_fd; } always { { __mw_end $? && :; } 2>/dev/null; }'
    builtin trap '{ [[ -z $__mw_running ]] || __mw_abandon; } 2>/dev/null' URG
    () {
        builtin emulate -L zsh
        ((!$#__mw_hidden)) || builtin enable -a -- $__mw_hidden 2>/dev/null
        __mw_hidden=()
        precmd_functions=(__mw_prompt ${precmd_functions:#__mw_prompt})
        preexec_functions=(${preexec_functions:#__mw_began} __mw_began)
        if [[ -o zle && ${widgets[zle-line-init]-} != *azhw* ]]; then
            builtin autoload -Uz add-zle-hook-widget
            add-zle-hook-widget line-init __mw_ready
        fi
    }
}

__mw_prompt() {
    builtin local code=${1-$?}
    {
        __mw_running=''
        builtin unsetopt errexit
        __mw_install
        __mw_sweep $code
    } 2>/dev/null
}

# Our own nesting takes the first job numbers, and a signal to one of those would hit the shell.
kill() {
    builtin emulate -L zsh
    builtin local word
    for word in ${(M)@:#%<->}; do
        ((${+jobstates[${word#%}]})) && builtin continue
        builtin print -ru2 "kill: $word: no such job; \`jobs\` has the numbers"
        builtin return 1
    done
    builtin kill "$@"
}

# Whether the text $1, or a function that it may call, deals with history.
__mw_touches_history() {
    builtin emulate -L zsh -o extendedglob
    builtin local -aU words
    builtin local at
    words=(${=1//[^[:alnum:]_:.-]/ })
    for ((at = 1; at <= $#words; at++)); do
        [[ $words[at] != (*history*|HISTFILE|fc) ]] || builtin return 0
        words+=(${=${functions[$words[at]]-}//[^[:alnum:]_:.-]/ })
    done
    builtin return 1
}

# This shell has none of the person's history, so what ran at its exit could only write out nothing.
# Returns whether the EXIT trap has to go too; $1 is its text, if it is a function.
__mw_drop_history_hooks() {
    builtin emulate -L zsh
    builtin local hook traps=''
    for hook in zshexit $zshexit_functions; do
        if ((${+functions[$hook]})) && __mw_touches_history $hook; then builtin unfunction $hook; fi
    done
    [[ ! -r $__mw_file.traps ]] || traps=$(<$__mw_file.traps)
    traps=${(j: :)${(M)${(f)traps}:#*EXIT*}}
    __mw_touches_history "$1 ${traps//\\n/ }"
}

__mw_running='' __mw_shielded='' __mw_swept='' __mw_run='' __mw_safe='' __mw_code=''
builtin typeset -ga precmd_functions preexec_functions __mw_hidden
exec {__mw_fd}<$__mw_file
builtin zmodload zsh/datetime zsh/parameter zsh/zle zsh/zleparameter
builtin autoload -Uz add-zle-hook-widget
add-zle-hook-widget line-init __mw_ready
# Under `set -e` a failure ends the command, where it would have ended the shell.
((${+functions[TRAPZERR]})) || builtin trap '{
    __mw_code=$?
    if [[ -z $__mw_running ]]; then
    elif [[ $__mw_shielded == asked ]]; then __mw_shielded=yes
    elif [[ $ZSH_SUBSHELL != 0 ]]; then [[ -z $__mw_shielded ]] || builtin exit $__mw_code
    elif [[ -o errexit || -n $__mw_shielded ]]; then __mw_end $__mw_code || __mw_abandon
    fi
} 2>/dev/null' ZERR
# Neither a subshell nor a function has the EXIT trap, so it is listed here, into a file.
{ builtin trap >|"$__mw_file.traps"; } 2>/dev/null || :
if __mw_drop_history_hooks "${functions[TRAPEXIT]-}"; then builtin trap - EXIT; fi
__mw_install
