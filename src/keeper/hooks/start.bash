# shellcheck shell=bash disable=SC1090,SC1091,SC2154
# What a session's bash runs in place of its rc files. The keeper puts the variables and history.bash
# before this, and the hooks after.

# POSIX mode made bash read this file and no other.
set +o posix
shopt -u inherit_errexit 2>/dev/null
unset ENV __mw_start_file
__mw_before_rc

case $__mw_rc in
own)
    [[ ! -r /etc/bash.bashrc ]] || . /etc/bash.bashrc
    [[ ! -r ~/.bashrc ]] || . ~/.bashrc
    ;;
login)
    [[ ! -r /etc/profile ]] || . /etc/profile
    for __mw_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
        [[ ! -r $__mw_profile ]] || break
    done
    [[ ! -r $__mw_profile ]] || . "$__mw_profile"
    ;;
*) PS1='${__mw_label-}\w\$ ' ;;
esac
