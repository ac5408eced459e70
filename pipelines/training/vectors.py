"""Makes word vectors and their vocabulary into the files that a text encoder starts from."""

import zlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hatesift.core.errors import InputError
from hatesift.core.plugins import need
from hatesift.core.sections.text import TextSettings, VectorSettings
from hatesift.core.storage import filesystem
from hatesift.encoders.text.normalize import normalize
from hatesift.encoders.text.tokens import VOCABULARY
from hatesift.fusion.folder import TEXT_WEIGHTS

_SPLIT = pre_tokenizers.Whitespace()
# The splitter parts brackets from letters, so no post can spell these.
_UNKNOWN, _START = "<unknown>", "<start>"
_MOST_TEXTS = 1_000_000


def split_words(text: str, *, ethiopic: bool) -> list[str]:
    return [word for word, _ in _SPLIT.pre_tokenize_str(normalize(text, ethiopic=ethiopic).text)]


def word_vectors(settings: VectorSettings, sentences: list[list[str]], seed: int) -> Any:
    """gensim's KeyedVectors, the same in every process that is given the same sentences."""
    gensim = need("gensim.models")
    if settings.file:
        return _read(gensim, settings.file, settings.most_words)
    if not any(sentences):
        raise InputError("The training rows hold no words to learn vectors from.")
    options = {"bucket": 200_000} if settings.kind == "fasttext" else {}
    return (gensim.FastText if settings.kind == "fasttext" else gensim.Word2Vec)(
        sentences,
        vector_size=settings.dim,
        epochs=settings.epochs,
        # Rare words stay unknown, so that training meets unknown words too.
        min_count=2 if len(sentences) > 1000 else 1,
        max_final_vocab=settings.most_words,
        sg=1,
        seed=seed,
        workers=1,
        hashfxn=lambda word: zlib.crc32(word.encode()),
        **options,
    ).wv


def _read(gensim: Any, uri: str, most_words: int) -> Any:
    """GloVe's text has no header. Word2Vec's text and binary have one, as has fastText's .vec."""
    system, path = filesystem(uri)
    try:
        with system.open_input_stream(path) as file:
            header = file.read(4096).partition(b"\n")[0].split()
        binary = ".bin" in Path(path).suffixes
        return gensim.KeyedVectors.load_word2vec_format(
            uri, binary=binary, no_header=len(header) != 2, limit=most_words
        )
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read word vectors from {uri}: {error}") from None


def word_rows(vectors: Any) -> dict[str, np.ndarray]:
    """Centred and scaled. Texts are lower-cased, so of a word's spellings the commonest, which is first, stands."""
    rows: dict[str, np.ndarray] = {}
    centred = vectors.vectors - vectors.vectors.mean(0)
    for word, row in zip(vectors.index_to_key, centred / (centred.std() + 1e-6), strict=True):
        if word is not None:
            rows.setdefault(word.lower(), row)
    return rows


def write_vectors(settings: TextSettings, texts: Iterable[str], seed: int, folder: Path) -> Path:
    assert settings.vectors
    some = islice(texts, 0 if settings.vectors.file else _MOST_TEXTS)
    sentences = [split_words(text, ethiopic=settings.ethiopic) for text in some]
    vectors = word_vectors(settings.vectors, sentences, seed)
    rows = dict.fromkeys([_UNKNOWN, _START], np.zeros(vectors.vector_size))
    rows |= {word: row for word, row in word_rows(vectors).items() if word not in rows}
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(rows)}, _UNKNOWN))
    tokenizer.pre_tokenizer = _SPLIT
    tokenizer.post_processor = processors.TemplateProcessing(f"{_START} $A", special_tokens=[(_START, 1)])
    tokenizer.save(str(folder / VOCABULARY), False)
    stored: dict[str, np.ndarray] = {
        "word_ids": np.arange(len(rows)),
        "word_rows": np.array(list(rows.values()), np.float16),
    }
    save_file(stored, folder / TEXT_WEIGHTS)
    return folder / TEXT_WEIGHTS
