# shellcheck shell=bash
# Completes swingle's commands, flags, job keys and their values.

# _swingle_offer WORD COMPGEN_OPTION...
_swingle_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "${@:2}" -- "$1")
}

_swingle_offer_files() {
    compopt -o filenames 2>/dev/null
    _swingle_offer "$1" -f
}

_swingle() {
    local -A summaries flags switches operands takes_keys helps choices
    # @TABLES@

    # Bash cuts words at '=', so they are taken from the line again.
    local line=${COMP_LINE:0:COMP_POINT} words
    read -r -a words <<<"$line"
    [[ $line != *[[:space:]] ]] || words+=("")
    local word=${words[-1]} previous=${words[-2]:-} command=${words[1]}
    COMPREPLY=()

    if ((${#words[@]} == 2)); then
        _swingle_offer "$word" -W "${!summaries[*]} --help --version"
    elif [[ -z ${summaries[$command]:-} ]]; then
        return
    elif [[ $word == ?*=* && -n ${choices[${word%%=*}]:-} ]]; then
        _swingle_offer "${word#*=}" -W "${choices[${word%%=*}]}"
    elif [[ $word == *=* || " ${flags[$command]} " == *" $previous "* ]]; then
        _swingle_offer_files "${word#*=}"
    elif [[ $word == -* ]]; then
        _swingle_offer "$word" -W "${flags[$command]} ${switches[$command]} --help"
    elif [[ -n ${operands[$command]} ]] && ! _swingle_has_operand "${flags[$command]}" "${words[@]:2:${#words[@]}-3}"; then
        _swingle_offer_files "$word"
    elif [[ -n ${takes_keys[$command]} ]]; then
        compopt -o nospace 2>/dev/null
        _swingle_offer "$word" -S = -W "${!helps[*]}"
    fi
}

# _swingle_has_operand FLAGS WORD...
_swingle_has_operand() {
    local flags=" $1 " previous=- word
    for word in "${@:2}"; do
        [[ $word == -* || ${word%%/*} == *=* || $flags == *" $previous "* ]] || return 0
        previous=$word
    done
    return 1
}

complete -F _swingle swingle
