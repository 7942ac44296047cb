"""Downloads a one-file checkpoint and its tokenizer from the Hugging Face Hub: fetch_model.py MODEL DIR."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

# Named, as a mirror that serves a model's files may be unable to list them.
FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def fetch(model: str, folder: Path) -> None:
    for name in FILES:
        shutil.copyfile(hf_hub_download(model, name), folder / name)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    fetch(sys.argv[1], Path(sys.argv[2]))
