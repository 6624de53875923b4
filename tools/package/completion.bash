# shellcheck shell=bash
# Bash completion for feedfs. Commands, options and choices are read from the program's own help.
_feedfs() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 words='' help value
    # Bash splits --option=value at the equals sign.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)) || [[ $previous == help && $COMP_CWORD == 2 ]]; then
        words=$("$program" --help 2>/dev/null | awk '/^$/ {on = 0} on {print $1} /^Commands:/ {on = 1}')
        words+=' --help --version'
    else
        help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
        if [[ $word == -* ]]; then
            words=$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
        elif [[ $previous == --* && $help =~ \ "$previous"\ ([a-z]+\|[a-z|]+)\  ]] ||
            [[ $COMP_CWORD == 2 && $help =~ ^Usage:\ feedfs\ [a-z]+\ \[?([a-z]+\|[a-z|]+) ]]; then
            value=${BASH_REMATCH[1]}
            words=${value//|/ }
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

# Where there are no words to offer, file names are.
complete -o default -F _feedfs feedfs
