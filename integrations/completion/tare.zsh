#compdef tare
# Completion of tare for zsh. Where tare offers no word, zsh offers files.
local -a offered
offered=(${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if (( $#offered )); then
  compadd -S '' -- ${(M)offered:#*=}
  compadd -- ${offered:#*=}
else
  compset -P '*='
  _files
fi
