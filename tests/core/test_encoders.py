import hashlib
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, BertTokenizer

from dgs_core.encoders import MODERNBERT, make_encoder
from dgs_core.encoders.ngrams import TOKEN_LIMIT, NgramEncoder
from dgs_core.errors import InputError

PROGRAMS = [
    "def priority(item, bins):\n    return -(bins - item)\n",
    "def priority(item, bins):\n    return -(bins - item) ** 2\n",
    "import math\n\nclass Walker:\n    def step(self):\n        print(math.pi, 'done')\n",
]
AWKWARD = ["", " \n", "def f(:", "\ud800 lone", "\0", "I cannot help. 🙂", "[SEP] [MASK]"]


def python(code, **environment):
    command = [sys.executable, "-c", f"from dgs_core.encoders import make_encoder\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def modernbert():
    return make_encoder("modernbert")


@pytest.fixture(params=["ngrams", "modernbert"])
def encoder(request, modernbert):
    return modernbert if request.param == "modernbert" else make_encoder("ngrams")


@pytest.fixture
def empty_hub():
    """A loopback Hub that has no model. Gives its environment and the paths asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}, asked
        server.shutdown()


def save_tiny_model(folder, seed=0):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 16}
    config = BertConfig(vocab_size=7, num_hidden_layers=1, num_attention_heads=1, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        BertModel(config).save_pretrained(folder)
    return str(folder)


def test_choosing_an_encoder_loads_no_heavy_library():
    found = python(
        "make_encoder('modernbert'), make_encoder('a/b'), make_encoder('ngrams').encode(['x'])\n"
        "import sys; print({'torch', 'transformers', 'huggingface_hub'} & set(sys.modules))"
    )
    assert found.stdout == "set()\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ngram", "Did you mean 'ngrams'"),
        ("modern-bert", "Did you mean 'modernbert'"),
        ("", "Choose from: auto, behaviour, modernbert, ngrams"),
        ("x" * 5000, "Choose from"),
        ("./no/such/folder", "not a folder with a config.json"),
        ("~nobody-of-this-name/model", "not a folder with a config.json"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_name_is_refused_at_once(name, message):
    with pytest.raises(InputError, match=message):
        make_encoder(name)


def test_similar_programs_lie_closer_together(encoder):
    first, similar, other = encoder.encode(PROGRAMS)
    assert 0 < np.linalg.norm(first - similar) < np.linalg.norm(first - other)


def test_any_text_gets_a_finite_vector(encoder):
    rows = encoder.encode(AWKWARD)
    assert (rows.shape, rows.dtype) == ((len(AWKWARD), 768), np.float32)
    assert np.isfinite(rows).all()
    assert encoder.encode([]).shape == (0, 768)


def test_editing_a_result_does_not_change_later_ones(encoder):
    encoder.encode(PROGRAMS)[:] = 0
    assert encoder.encode(PROGRAMS).any(axis=1).all()


def test_another_process_gives_the_same_bytes_quietly_and_with_no_network(encoder, empty_hub):
    name = "ngrams" if isinstance(encoder, NgramEncoder) else "modernbert"
    environment, asked = empty_hub
    expected = hashlib.sha256(encoder.encode(PROGRAMS)[1]).hexdigest()
    found = python(
        f"import hashlib; encoder = make_encoder({name!r})\n"
        f"row = encoder.encode([{PROGRAMS[1]!r}])\n"
        "print(hashlib.sha256(row).hexdigest(), encoder.fingerprint)",
        PYTHONHASHSEED="7",
        OMP_NUM_THREADS="3",
        **environment,
    )
    assert (found.stdout, found.stderr, asked) == (f"{expected} {encoder.fingerprint}\n", "", [])


def test_encoding_side_by_side_changes_no_digit():
    texts = [program * repeats for program in PROGRAMS for repeats in (1, 4)]
    together = make_encoder("modernbert")
    with ThreadPoolExecutor(4) as threads:
        rows = list(threads.map(lambda text: together.encode([text])[0], texts))
    assert np.array_equal(rows, make_encoder("modernbert").encode(texts))


def test_a_text_is_encoded_once_however_many_threads_ask():
    embedded = []

    class Counting(NgramEncoder):
        def _embed(self, text):
            embedded.append(text)
            return super()._embed(text)

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(Counting().encode, [PROGRAMS] * 8))
    assert sorted(embedded) == sorted(PROGRAMS)
    assert all(np.array_equal(rows, results[0]) for rows in results)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=())))
def test_ngram_vectors_have_unit_length_unless_there_is_no_token(text):
    length = np.linalg.norm(make_encoder("ngrams").encode([text]))
    assert length == pytest.approx(1 if text.split() else 0)


def test_ngrams_ignore_layout_and_what_lies_past_the_limit():
    long = "x " * TOKEN_LIMIT
    rows = make_encoder("ngrams").encode(["a+b*2", "a + b\r\n * 2", long, long + "y " * 500_000])
    assert np.array_equal(rows[0], rows[1]) and np.array_equal(rows[2], rows[3])


def test_modernbert_gives_the_masked_mean_of_the_last_layer(modernbert):
    found = modernbert.encode(PROGRAMS)
    tokens = AutoTokenizer.from_pretrained(MODERNBERT)(PROGRAMS, padding=True, return_tensors="pt")
    with torch.inference_mode():
        states = AutoModel.from_pretrained(MODERNBERT, dtype=torch.float32)(**tokens)[0]
    mask = tokens.attention_mask[..., None]
    expected = ((states * mask).sum(1) / mask.sum(1)).numpy()
    # The error that bfloat16 adds is small beside the smallest edit.
    assert np.linalg.norm(found - expected, axis=1).max() < np.linalg.norm(found[0] - found[1]) / 3


def test_the_fingerprint_names_the_revision_the_limit_and_the_precision(modernbert):
    fingerprint = modernbert.fingerprint
    revision = Path(try_to_load_from_cache(MODERNBERT, "config.json")).parent.name
    assert f"{MODERNBERT}@{revision}" in fingerprint
    assert "2048 tokens" in fingerprint and "float" in fingerprint


def test_a_failed_download_suggests_the_ngram_encoder(empty_hub, tmp_path):
    environment, asked = empty_hub
    found = python(
        "from dgs_core.errors import DgsError\n"
        "try: make_encoder('modernbert').load()\n"
        "except DgsError as error: print(error)",
        HF_HOME=str(tmp_path),
        HF_HUB_CACHE=str(tmp_path),
        **environment,
    )
    assert asked and found.stderr == ""
    assert MODERNBERT in found.stdout and "--encoder ngrams" in found.stdout


def test_a_folder_is_an_encoder_and_a_megabyte_is_cut_to_its_limit(tmp_path):
    encoder = make_encoder(save_tiny_model(tmp_path / "my modèl"))
    rows = encoder.encode(["a " * 14 + "b " * 500_000, "a " * 14, "a " * 13 + "b", ""])
    assert rows.shape == (4, 8)
    assert np.array_equal(rows[0], rows[1]) and not np.array_equal(rows[1], rows[2])


def test_a_folders_fingerprint_follows_its_contents_not_its_place(tmp_path):
    first, copy, other = (
        make_encoder(save_tiny_model(tmp_path / name, seed)).fingerprint
        for name, seed in [("first", 0), ("copy", 0), ("other", 1)]
    )
    assert first == copy != other


@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer*"])
def test_a_folder_that_lacks_a_file_is_refused(tmp_path, lost):
    save_tiny_model(tmp_path)
    for path in tmp_path.glob(lost):
        path.unlink()
    with pytest.raises(InputError, match="Could not read the encoder"):
        make_encoder(str(tmp_path)).load()


def test_a_folder_whose_weights_do_not_fill_the_model_is_refused(tmp_path):
    save_tiny_model(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="weights"):
        make_encoder(str(tmp_path)).load()


def test_code_in_a_models_folder_is_never_run(tmp_path):
    save_tiny_model(tmp_path)
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "x", "auto_map": classes}))
    with pytest.raises(InputError, match="custom code"):
        make_encoder(str(tmp_path)).load()
    assert not (tmp_path / "ran").exists()
