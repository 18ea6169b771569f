# Completion of tare for fish. Where tare offers no word, fish offers files.
function __tare_offers
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    tare --complete $words[2..] "$last" 2>/dev/null | string match -er .
end
complete -c tare -n '__tare_offers >/dev/null' -f -a '(__tare_offers)'
