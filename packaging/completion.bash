# shellcheck shell=bash
# Completion for scopetop. The build appends _scopetop_table COMMAND OPTION, which sets the
# variables that are local below.

_scopetop() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local command=${COMP_WORDS[1]} commands options kind choices i

    # Bash splits --format=json into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    [[ $command == -* ]] && command=top
    _scopetop_table "$command" "$before"

    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            kind='file'
            ((i + 1 == COMP_CWORD)) && kind='program'
            break
        fi
    done
    if [[ -z $kind && $word == -* ]]; then
        kind=choice choices=$options
    elif ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        kind=choice choices=$commands
    elif [[ $kind == pid ]]; then
        kind=choice choices=$(cd /proc && echo [0-9]*)
    fi

    case ${kind:-file} in
    choice) mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word") ;;
    program) mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    directory) mapfile -t COMPREPLY < <(compgen -d -- "$word") ;;
    file) mapfile -t COMPREPLY < <(compgen -f -- "$word") ;;
    *) COMPREPLY=() ;;
    esac
    if [[ ${kind:-file} == file || $kind == directory ]]; then
        compopt -o filenames 2>/dev/null || true
    fi
}

complete -F _scopetop scopetop
