// Package completion completes command lines in a shell. The scripts ask the
// program for the candidates, so they stay valid when it is upgraded.
package completion

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Scripts has each shell's script. It runs `tomcast complete-words -- WORD...`,
// and completes a file name if that prints nothing.
var Scripts = map[string]string{
	"bash": `_tomcast() {
	local candidate
	COMPREPLY=()
	while IFS= read -r candidate; do
		COMPREPLY+=("$candidate")
	done < <(tomcast complete-words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tomcast tomcast
`,
	"zsh": `_tomcast() {
	local -a candidates
	candidates=(${(f)"$(tomcast complete-words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#candidates )); then
		compadd -a candidates
	else
		_files
	fi
}
compdef _tomcast tomcast
`,
	"fish": `function __tomcast_candidates
	set -l words (commandline -opc)
	set -l current (commandline -ct)
	tomcast complete-words -- $words[2..] "$current" 2>/dev/null | string match -r '.+'
end
complete -c tomcast -f -n '__tomcast_candidates >/dev/null' -a '(__tomcast_candidates)'
`,
}

// ListCandidates returns the completions of the last of words, which follow the program's name.
func ListCandidates(root *kong.Node, words []string) []string {
	if len(words) == 0 || slices.Contains(words[:len(words)-1], "--") {
		return nil
	}
	prefix := words[len(words)-1]
	command, pendingFlag := parseWords(root, words[:len(words)-1])
	var candidates []string
	switch {
	case pendingFlag != nil:
		candidates = pendingFlag.EnumSlice()
	case strings.HasPrefix(prefix, "-"):
		for _, flag := range listFlags(command) {
			candidates = append(candidates, "--"+flag.Name)
		}
	case len(command.Positional) > 0:
		candidates = command.Positional[0].EnumSlice()
	default:
		for _, child := range command.Children {
			if !child.Hidden {
				candidates = append(candidates, child.Name)
			}
		}
	}
	return slices.DeleteFunc(candidates, func(candidate string) bool { return candidate == "" || !strings.HasPrefix(candidate, prefix) })
}

// parseWords returns the command that words select, and the flag whose value comes next, if any.
func parseWords(root *kong.Node, words []string) (command *kong.Node, pendingFlag *kong.Flag) {
	command = root
	for _, word := range words {
		if pendingFlag != nil {
			if word != "=" { // bash splits --flag=value into three words
				pendingFlag = nil
			}
			continue
		}
		for _, flag := range listFlags(command) {
			if !flag.IsBool() && (word == "--"+flag.Name || word == "-"+string(flag.Short)) {
				pendingFlag = flag
			}
		}
		for _, child := range command.Children {
			if child.Name == word {
				command = child
			}
		}
	}
	return command, pendingFlag
}

func listFlags(command *kong.Node) []*kong.Flag {
	if command.DefaultCmd != nil {
		command = command.DefaultCmd
	}
	return slices.Concat(command.AllFlags(true)...)
}
