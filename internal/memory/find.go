package memory

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Location says where to look for a model.
type Location struct {
	Name     string // a folder, a GGUF file, or a Hugging Face repository
	Revision string
	CacheDir string // in place of the Hugging Face cache that the environment names
	Getenv   func(name string) string
	// OnHost, if set, maps a folder as a container sees it to this machine's.
	OnHost func(folder string) string
}

// Find reads a model from this machine's disk.
func Find(at Location) (*Model, error) {
	folder := at.Name
	info, err := os.Stat(folder)
	if err != nil {
		if folder = at.snapshot(); folder == "" {
			return nil, fmt.Errorf("%s is not a file or folder here, and is not in the Hugging Face cache", at.Name)
		}
	} else if info.Mode().IsRegular() {
		return readGGUF(at.Name)
	}
	path := filepath.Join(folder, "config.json")
	content, err := readSmall(path)
	if err != nil {
		return nil, err
	}
	m, err := parseConfig(path, content)
	if err != nil {
		return nil, err
	}
	// Files far smaller than any quantization could make them are pointers, or a download that has just begun.
	p := m.parameters
	if size := weightFileBytes(folder); size > (p.attention+p.dense+p.experts)/8 {
		m.fileBytes = size
	} else if len(m.unread) > 0 {
		return nil, fmt.Errorf("%s: autotune does not know how these keys change the weights: %s; download the weights, and their size is used", path, strings.Join(m.unread, ", "))
	}
	return m, nil
}

func (at Location) snapshot() string {
	home := cmp.Or(at.Getenv("HF_HOME"), filepath.Join(cmp.Or(at.Getenv("XDG_CACHE_HOME"), filepath.Join(at.Getenv("HOME"), ".cache")), "huggingface"))
	hub := cmp.Or(at.Getenv("HF_HUB_CACHE"), at.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))
	for _, cache := range []string{cmp.Or(at.CacheDir, hub), hub} {
		if at.OnHost != nil {
			cache = at.OnHost(cache)
		}
		repository, commit := filepath.Join(cache, "models--"+strings.ReplaceAll(at.Name, "/", "--")), cmp.Or(at.Revision, "main")
		if named, err := readSmall(filepath.Join(repository, "refs", commit)); err == nil {
			commit = strings.TrimSpace(string(named))
		}
		folder := filepath.Join(repository, "snapshots", commit)
		if _, err := os.Stat(filepath.Join(folder, "config.json")); err == nil {
			return folder
		}
	}
	return ""
}

func readSmall(path string) ([]byte, error) {
	const limit = 64 * MiB // the index of a large mixture of experts has tens
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > limit) {
		return nil, fmt.Errorf("%s: not a regular file of at most 64 MiB", path)
	}
	return os.ReadFile(path)
}

var shardName = regexp.MustCompile(`-\d+-of-\d+\.`)

// weightFileBytes counts one copy of the weights, as a folder may hold them in several formats. It is 0 if unknown.
func weightFileBytes(folder string) float64 {
	for _, name := range []string{"model.safetensors", "pytorch_model.bin", "consolidated.safetensors"} {
		index, _ := readSmall(filepath.Join(folder, name+".index.json"))
		var files []string
		gjson.GetBytes(index, "weight_map").ForEach(func(_, file gjson.Result) bool {
			files = append(files, file.Str)
			return true
		})
		if files == nil {
			files = []string{name}
		}
		slices.Sort(files)
		size := sizeOfAll(folder, slices.Compact(files))
		if size == 0 && shardName.MatchString(files[0]) { // not all downloaded yet
			size = gjson.GetBytes(index, "metadata.total_size").Float()
		}
		if size > 0 {
			return size
		}
	}
	return 0
}

func sizeOfAll(folder string, files []string) (size float64) {
	for _, file := range files {
		info, err := os.Stat(filepath.Join(folder, file))
		if err != nil {
			return 0
		}
		size += float64(info.Size())
	}
	return size
}
