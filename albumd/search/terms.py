"""Text normalisation, shared by the full-text index and its queries."""

import re
import unicodedata

# Latin letters that have no Unicode decomposition.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001
# Combining accents, and the optional vowel marks of Hebrew and Arabic.
_ACCENT_PATTERN = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
# Thai, kana, Han and Hangul do not delimit words reliably, so each character is a token.
_UNSEGMENTED_RANGES = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_TOKEN_PATTERN = re.compile(rf"(?=\w)[{_UNSEGMENTED_RANGES}]|\d+|[^\W\d_{_UNSEGMENTED_RANGES}]+")


def split_tokens(text: str) -> list[str]:
    """Return the runs of letters and of digits in `text`, without case and accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).casefold().translate(_BASE_LETTERS)
        text = unicodedata.normalize("NFC", _ACCENT_PATTERN.sub("", text))
    return _TOKEN_PATTERN.findall(text.lower())


def normalise_text(*texts: str | None) -> str:
    """Return the tokens of `texts`, separated by spaces."""
    return " ".join(split_tokens(" ".join(filter(None, texts))))
