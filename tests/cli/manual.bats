# The man page and bash completion, which are made from the commands' help.
load ../support/helpers

# completions WORD...: what bash offers for the last word.
completions() {
    # shellcheck source=/dev/null
    source "$CHECKOUT/tools/package/completion.bash"
    # shellcheck disable=SC2034
    local COMP_WORDS=(feedfs "$@") COMP_CWORD=$# COMPREPLY=()
    _feedfs "$FEEDFS" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[*]}"
}

@test "the man page has every word of every command's help, and groff finds no fault" {
    "$CHECKOUT/tools/package/manual.sh" "$FEEDFS" >feedfs.1
    groff -man -Tascii -P-cbou -ww feedfs.1 2>faults | tr -d '\n ' >page
    [[ ! -s faults ]]
    for command in $(completions '' | sed 's/ --.*//'); do
        grep -qFf <(feedfs "$command" --help | sed '1s/^Usage://' | tr -d '\n ') page
    done
    grep -qF 'feedfswriteOUT' page
}

@test "completion offers commands, their options and their choices" {
    [[ $(completions mo) == mount ]]
    [[ $(completions help un) == unmount ]]
    [[ $(completions write --) == '--force --help' ]]
    [[ $(completions mount data mnt --fo) == --foreground ]]
    [[ $(completions cache '') == 'list verify prune' ]]
    [[ $(completions infer data --recipe de) == 'deit detection' ]]
    [[ -z $(completions mount '') && -z $(completions mount --spec '') && -z $(completions nonsense --) ]]
}
