package spaces

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreFoundByTheirPlace(t *testing.T) {
	for _, words := range []string{
		"--model 'https://host/m.gguf?download=true&token=s3cret'",
		"--model 'https://host/m?X-Amz-Date=20260101T000000Z&X-Amz-Credential=s3cret%2Fus&X-Amz-Signature=s3cret'",
		"--model 'https://host/m?sv=2024-01-01&sig=s3cret&unheard-of=s3cret-and-long'",
		"--model https://s3cret@host/m", "--model https://s3cret:@host/m", "--model https://s3cret-in-the-users-place:x@host/m",
		"--cache redis://me:p@s3cret@host:6379",
		"DB_PASS=s3cret", "MYSQL_PWD=s3cret", "PGPASSWORD=s3cret", "GITHUB_PAT=s3cret", "--db-pass s3cret", "--api-k s3cret",
		"STORE='AccountName=me;AccountKey=s3cret/+==;EndpointSuffix=example.net'",
		"--db 'Server=db;Pwd={a;s3cret}'", "--db='SharedAccessKey=s3cret;Entity=q'", "HEADERS=x-team-token=s3cret,a=b",
		"DBPASS=s3cret", "--extra.store.password s3cret", "--db 'me:s3cret@tcp(host:3306)/db'", "--proxy http://me:s3cret/x@host:3128",
		"--store 'sv=2024&sp=r&sig=s3cret'", "--model 'host/m?token=s3cret'", "--send 'Authorization=Basic s3cret'", "OTEL_EXPORTER_OTLP_HEADERS=team=s3cret",
		`--config '{"extra": {"accountKey": "s3cret", "url": "https://h/?key=s3cret"}}'`,
	} {
		space, err := FromCommand("test", "serve "+words, nil)
		if err != nil {
			t.Fatal(err)
		}
		shown, revealed := strings.Join(space.Command.Args, " "), strings.Join(space.Command.Reveal(space.Secrets).Args[1:], " ")
		if strings.Contains(shown+space.Secrets.Masker(nil).Replace(revealed), "s3cret") || revealed != strings.ReplaceAll(words, "'", "") {
			t.Errorf("%s is stored as %s, and run as %s", words, shown, revealed)
		}
	}
}

func TestSecretsDoNotTakeTheShellsNames(t *testing.T) {
	if got, want := (Secrets{}).Hide(`Server=db;Pwd=s3cret; {'secret_key': 's3cret-too'}`), `Server=db;Pwd=${PASSWORD}; {'secret_key': '${SECRET_KEY}'}`; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

func TestWhatIsNoSecretStays(t *testing.T) {
	args := []string{
		"serve", "--max-prefill-token", "4096", "NUM_DRAFT_TOKEN=3000", "ENABLE_FUSION_PASS=1", "PWD=/home/me", "ssh://ubuntu@host/m",
		"https://host/m?download=true&revision=0123456789abcdef&max_tokens=100000000", "image@sha256:0123", "http://host:80/m@main", "http://[::1]:80/m@main", "BYPASS=yes", "budget=1,token=4096",
		`{"sep_token":"[SEP]","input_key":"text","start_of_turn_token":"<start>"}`,
	}
	space, err := FromCommand("test", Command{Args: args}.Shell(nil), nil)
	if err != nil || !slices.Equal(space.Command.Args, args) {
		t.Errorf("%q, %v", space.Command.Args, err)
	}
}

func TestSecretsAreMaskedHoweverTheyAreEscaped(t *testing.T) {
	mask := Secrets{"KEY": `a'b"c\d/é &z`}.Masker([]string{"HTTPS_PROXY=http://me:inherited@proxy", `DB_PASS=long"enough`})
	for _, echoed := range []string{
		`a\'b"c\\d/é &z`, `a'b\"c\\d/\u00e9 &z`, `a'b\"c\\d\/\u00e9 &z`, `a'b\"c\\d/é \u0026z`, `a\\'b\"c\\\\d/\u00e9 &z`,
		`a%27b%22c%5Cd%2F%C3%A9+%26z`, `a%27b%22c%5Cd/%C3%A9%20%26z`, `a'"'"'b"c\d/é &z`, "inherited", `long\"enough`,
	} {
		if got := mask.Replace(echoed); reference.FindString(got) != got {
			t.Errorf("%s became %s", echoed, got)
		}
	}
}

func TestValuesWithoutCommasAreQuestioned(t *testing.T) {
	for values, want := range map[string]string{
		"[8 16 32]": "[8, 16, 32]", "[4, 8 16]": "[8, 16]", "{values: [0.8; 0.9]}": "[0.8, 0.9]", "[auto fp8]": "[auto, fp8]",
		`["8 16 32"]`: "", "[a b, c d]": "",
	} {
		_, err := Parse("space", []byte("command: serve\nparams:\n  a: "+values), nil)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "space:3:")) {
			t.Errorf("%s: %v", values, err)
		}
	}
}
