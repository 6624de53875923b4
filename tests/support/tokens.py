"""Tiny SentencePiece models, trained on made-up text."""

import functools
import io
import random
from pathlib import Path

import sentencepiece

SYLLABLES = ["ka", "to", "mi", "ren", "sul", "o", "ba", "ne", "qui", "é", "жи", "語"]


def sentences(count: int, seed: int = 0) -> list[str]:
    """Of 1 to 20 words."""
    rng = random.Random(seed)

    def word() -> str:
        return "".join(rng.choices(SYLLABLES, k=rng.randint(1, 3)))

    return [" ".join(word() for _ in range(rng.randint(1, 20))) + "." for _ in range(count)]


@functools.cache
def train_model(kind: str = "unigram", **options: object) -> bytes:
    """`options` are the trainer's. A "bpe" model falls back to bytes, and does not normalize."""
    like_llama = {
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "vocab_size": 360,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(200)),
        model_writer=model,
        model_type=kind,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **{"vocab_size": 100, **(like_llama if kind == "bpe" else {}), **options},
    )
    return model.getvalue()


def write_model(path: Path, kind: str = "unigram", **options: object) -> sentencepiece.SentencePieceProcessor:
    """Returns the reference: its `encode` gives a string's ids."""
    path.write_bytes(train_model(kind, **options))
    return sentencepiece.SentencePieceProcessor(model_file=str(path))
