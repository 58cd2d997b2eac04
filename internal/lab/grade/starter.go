package grade

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed starter/process.go starter/process.py
var starters embed.FS

// WriteStarter puts a starter program, "process.go" or "process.py", in dir and
// returns its path. It never replaces a file.
func WriteStarter(directory, name string) (string, error) {
	source, err := starters.ReadFile("starter/" + name)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return "", err
	}
	path := filepath.Join(directory, name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s exists already: move it, or name another directory", path)
	} else if err != nil {
		return "", err
	}
	_, err = file.Write(source)
	return path, errors.Join(err, file.Close())
}
