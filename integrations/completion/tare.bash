# shellcheck shell=bash
# Completion of tare for bash. Where tare offers no word, bash offers files.
_tare() {
  # COMP_WORDS is split at ':' and '=' too, which would break "--target orin-nano:jp6".
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
  # Bash replaces only $2, the part of the last word after such a character.
  local kept=${words[-1]%"$2"}
  COMPREPLY=("${COMPREPLY[@]#"$kept"}")
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}
complete -o default -F _tare tare
