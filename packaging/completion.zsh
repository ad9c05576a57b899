#compdef swingle
# Completes swingle's commands, flags, job keys and their values.

local -A summaries flags switches operands takes_keys helps choices
# @TABLES@

local command=$words[2] name
local -a described specs

if ((CURRENT == 2)); then
    for name in ${(k)summaries}; described+=("$name:$summaries[$name]")
    _describe command described
    _arguments '--help[list the commands]' '--version[print the version]'
    return
fi
(($+summaries[$command])) || return 1

_swingle_override() {
    local key=${PREFIX%%=*}
    if ! compset -P 1 '*='; then
        for name in ${(k)helps}; described+=("$name:$helps[$name]")
        _describe 'job key' described -S =
    elif (($+choices[$key])); then
        compadd -- ${=choices[$key]}
    else
        _files
    fi
}

specs=(--help ${=switches[$command]})
for name in ${=flags[$command]}; specs+=("$name=:value:_files")
[[ -z $operands[$command] ]] || specs+=("1:$operands[$command]:_files")
[[ -z $takes_keys[$command] ]] || specs+=('*:override:_swingle_override')
shift words
((CURRENT--))
_arguments $specs
