package workload

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	grammar "github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"
)

// imagesOf reads one image or a list: each a URL, a path, base64, or an object of AIPerf's or Hugging Face's.
func imagesOf(value gjson.Result) (images []string, valid bool) {
	for _, item := range structured(value).Array() {
		for _, key := range []string{"contents", "bytes", "url", "path"} {
			if inner := item.Get(key); item.IsObject() && !isEmpty(inner) {
				item = inner
			}
		}
		for _, image := range item.Array() {
			text := strings.TrimSpace(image.Str)
			if text == "" {
				return nil, false
			}
			head, _ := base64.StdEncoding.DecodeString(text[:min(len(text), 64)]) // a path decodes to no image
			if kind := imageType(head); kind != "" {
				text = "data:" + kind + ";base64," + text
			}
			images = append(images, text)
		}
	}
	return images, images != nil
}

func imageType(content []byte) string {
	if kind := http.DetectContentType(content); strings.HasPrefix(kind, "image/") {
		return kind
	}
	return ""
}

// loadImages puts images in place of their paths. Those that cannot be read are left out, and the note says so.
// planned is what an earlier reading found, perhaps on another machine.
func (w Workload) loadImages(planned *Contents) (notes []string, _ error) {
	loaded, held := map[string]string{}, 0
	var missing []string
	for _, e := range w.entries {
		for i := range e.messages {
			m := &e.messages[i]
			for n, path := range m.Images {
				if strings.HasPrefix(path, "data:") || strings.Contains(path, "://") {
					continue
				}
				url, tried := loaded[path]
				if !tried {
					if url = readImage(filepath.Join(filepath.Dir(w.File), path)); url == "" {
						url = readImage(path)
					}
					if loaded[path], held = url, held+len(url); url == "" {
						missing = append(missing, path)
					}
				}
				if m.Images[n] = url; held > maxHeldBytes {
					return nil, fmt.Errorf("%s: its images exceed the limit of %d MiB; set fewer requests", w.File, maxHeldBytes>>20)
				}
			}
			m.Images = slices.DeleteFunc(m.Images, func(url string) bool { return url == "" })
		}
	}
	if w.Contents.ImageFiles = held > 0; planned != nil && planned.ImageFiles && held == 0 && missing != nil {
		return nil, fmt.Errorf("%s: its images, such as %.80q, are not on this machine; give them as URLs or base64, or by paths that every worker has", w.File, missing[0])
	}
	if missing != nil {
		notes = append(notes, fmt.Sprintf("left out %s of %s, such as %.80q: no image of at most %d MiB is at that path, from the file's folder or the current one",
			grammar.Plural(len(missing), "image", ""), filepath.Base(w.File), missing[0], maxRecordBytes>>20))
	}
	return notes, nil
}

// readImage returns a data URL, or "" for any file that is not an image.
func readImage(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxRecordBytes {
		return ""
	}
	content, err := os.ReadFile(path)
	if err != nil || imageType(content) == "" {
		return ""
	}
	return "data:" + imageType(content) + ";base64," + base64.StdEncoding.EncodeToString(content)
}
