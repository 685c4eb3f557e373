# What a session's zsh runs in place of its rc files. The keeper puts the variables before this, and the hooks after.

# ZDOTDIR made zsh read this file. It reads no other by itself, and saves no history.
unsetopt rcs
if [[ -n $__mw_zdotdir ]]; then ZDOTDIR=$__mw_zdotdir; else unset ZDOTDIR; fi

if [[ $__mw_rc == own ]]; then
    [[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || . ${ZDOTDIR:-$HOME}/.zshenv
    for __mw_profile in /etc/zshrc /etc/zsh/zshrc ${ZDOTDIR:-$HOME}/.zshrc; do
        [[ ! -r $__mw_profile ]] || . $__mw_profile
    done
else
    psvar=("$__mw_label")
    PS1='%1v%~%# '
fi
