package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCheckNeedsNoSecretButEveryOtherVariable(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.start("init", "-o", "space.yaml", "--", "vllm", "serve", "m", "--api-key", "some-key").expect(0)
	expectContains(t, u.start("check", "--space", "space.yaml", "--json").expect(0).stdout.String(), `"${API_KEY}"`, "API_KEY is not set")
	u.write("space.yaml", "command: vllm serve $NO_SUCH_FOLDER/m\nparams: {max-num-seqs: [1, 2]}")
	u.start("check", "--space", "space.yaml").expect(2, "NO_SUCH_FOLDER is not set")
}

func TestCheckFindsAModelInAContainersMountedCache(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const snapshot = "cache/hub/models--org--tiny/snapshots/main"
	check(t, os.MkdirAll(filepath.Join(u.dir, snapshot), 0o755))
	u.write(snapshot+"/config.json", `{"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 128, "vocab_size": 100, "max_position_embeddings": 512}`)
	u.env = append(u.env, "PATH="+u.dir) // no client of any kind, so no help either
	u.write("space.yaml", "command: docker run -v "+u.dir+"/cache:/root/.cache/huggingface vllm/vllm-openai --trust-remote-code org/tiny\nparams: {max-num-seqs: [1, 2]}")
	expectContains(t, u.start("check", "--space", "space.yaml", "--gpu-memory", "80GiB", "--json").expect(0).stdout.String(), `"kv_bytes_per_token": 512`)
}
