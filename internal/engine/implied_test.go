package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/engine"
	"autotune/spaces"
)

func TestConfigFileCountsAsFlags(t *testing.T) {
	path := filepath.Join(t.TempDir(), "serve.yaml")
	config := "model: other\ndtype: half\napi_key: [first-s3cret, second-s3cret]\nkv-transfer-config: {size: 1, password: third-s3cret}\n"
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	space, err := spaces.Parse("space", []byte("command: vllm serve m --config "+path+"\nparams: {kv-transfer-config.size: [1, 2], dtype: [null, half]}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	server, space, _ := engine.ForSpace(space)
	adapted, err := server.AdaptToDefaults(space, engine.Machine{})
	if err != nil {
		t.Fatal(err)
	}
	space = adapted.Space
	if masked := space.Secrets.Masker(nil).Replace(config); strings.Contains(masked, "s3cret") {
		t.Error(masked)
	}
	if f := adapted.Read(space.Command); f.Model() != "m" || adapted.APIKey(space.Command, space.Secrets) != "first-s3cret" {
		t.Errorf("the model is %s, and the key %s", f.Model(), adapted.APIKey(space.Command, space.Secrets))
	}
	tuned := space.Render(adapted.Installed, spaces.Config{"kv-transfer-config.size": spaces.Number(2)})
	if stored, run := tuned.Shell(space.Secrets), tuned.Reveal(space.Secrets).Shell(nil); strings.Contains(stored, "s3cret") || !strings.Contains(run, `{"password":"third-s3cret","size":2}`) {
		t.Errorf("stored as %s, and run as %s", stored, run)
	}
	if len(adapted.Notes) != 1 || !strings.Contains(adapted.Notes[0].Text, "dtype cannot be turned off") {
		t.Errorf("%+v", adapted.Notes)
	}
}
