"""Chinese, Japanese and Korean as the chance of each character."""

import functools
import math
import unicodedata
from collections import defaultdict

import corpus
from alphabets import letter_rates, normalized
from candidates import ENCODINGS, LATIN, MULTI_BYTE, OTHER, Language
from corpus import Weights

# The national standard that holds a language's everyday characters.
STANDARDS = {"zh": "gb2312", "zh_Hant": "big5", "ja": "shift_jis", "ko": "euc_kr"}

# Symbols for each character, beyond those of the messages.
PUNCTUATION = {
    "，、。": 0.015,
    "\u3000": 0.006,
    "「」（）“”：！？・…": 0.0015,
    "『』《》【】‘’；—―～·．／－％＆": 0.0003,
    "０１２３４５６７８９─━■□●○★☆◆※→": 0.0002,
}
FULL_WIDTH = "".join(map(chr, range(0xFF01, 0xFF5F)))
HALF_WIDTH = "".join(map(chr, range(0xFF61, 0xFFA0)))

# The shares of characters that the text lacks: those in the standard, and the vendors' additions.
UNSEEN_STANDARD = 0.012
UNSEEN_EXTENSION = 0.001

# The share of GB18030's characters that take four bytes.
FOUR_BYTES = 0.01


@functools.cache
def half_width_forms() -> dict[str, str]:
    return {unicodedata.normalize("NFKC", kana): kana for kana in HALF_WIDTH}


@functools.cache
def character_rates(language: Language) -> Weights:
    rates: Weights = defaultdict(float)
    kana: Weights = defaultdict(float)
    for word, weight in corpus.words(language.locale).items():
        for character in word:
            if character >= "\u3000":
                rates[character] += weight
            if "ァ" <= character <= "ー":
                for part in unicodedata.normalize("NFD", character):
                    kana[half_width_forms().get(part, "ｰ")] += weight
    if language.style == "kana":
        mixed = {character: 0.1 * rate for character, rate in rates.items()}
        return normalized(mixed | {c: normalized(kana).get(c, 0) + 1e-3 for c in HALF_WIDTH})
    for character, rate in kana.items():
        rates[character] += 0.02 * rate
    for symbol, rate in corpus.symbols(language.locale).items():
        rates[symbol] += rate / 2
    # Korean mostly takes its punctuation from ASCII.
    scale = 0.15 if language.locale == "ko" else 1
    for symbols, rate in (PUNCTUATION | {FULL_WIDTH: 4e-5}).items():
        for symbol in symbols:
            rates[symbol] += scale * rate
    return normalized(rates)


def is_lead(byte: int, encoding: str) -> bool:
    """EUC-JP's 8f counts as a character of its own, before one of two bytes."""
    if encoding == "sjis":
        return 0x81 <= byte <= 0x9F or 0xE0 <= byte <= 0xFC
    if encoding == "euc-jp":
        return byte == 0x8E or 0xA1 <= byte <= 0xFE
    return 0x81 <= byte <= 0xFE


def code_rates(language: Language, encoding: str) -> dict[bytes, float]:
    """The chance of each sequence of one or two bytes that starts above ASCII."""
    codes = {}
    for first in range(0x80, 0x100):
        seconds = [bytes([second]) for second in range(256)] if is_lead(first, encoding) else [b""]
        for code in (bytes([first]) + second for second in seconds):
            text = code.decode(ENCODINGS[encoding].codec, "replace")
            if "\ufffd" not in text and unicodedata.category(text[0]) not in ("Cc", "Co"):
                codes[code] = text[0]
    standard = {code for code, c in codes.items() if c.encode(STANDARDS[language.locale], "ignore")}
    floors = (
        UNSEEN_EXTENSION / max(len(codes) - len(standard), 4000),
        UNSEEN_STANDARD / len(standard),
    )
    seen = character_rates(language)
    rates = {code: seen.get(c, 0) + floors[code in standard] for code, c in codes.items()}
    if encoding == "euc-jp":
        rates[b"\x8f"] = 1e-4
    if encoding == "gbk":
        rates[b"\x80"] = 1e-5
    if encoding == "gb18030":
        # The two halves of a sequence are costed apart. Most of them start with 81.
        for first in range(0x81, 0xFF):
            for digit in b"0123456789":
                rates[bytes([first, digit])] = FOUR_BYTES * (0.05 if first == 0x81 else 0.0004)
    return rates


def unit_rates() -> list[float]:
    """The chance of each UTF-16 unit in text of any language."""
    rates = [0.01 / 0x10000] * 0x10000

    def add(weights: Weights, share: float) -> None:
        for character, rate in weights.items():
            if ord(character) <= 0xFFFF:
                rates[ord(character)] += share * rate

    def evenly(first: int, last: int) -> Weights:
        return {chr(code): 1 / (last + 1 - first) for code in range(first, last + 1)}

    ideographic = {language.locale: language for language in MULTI_BYTE if not language.style}
    for language in ideographic.values():
        add(character_rates(language), 0.7 / len(ideographic))
    alphabetic = LATIN + OTHER
    for language in alphabetic:
        add(letter_rates(language), 0.1 / len(alphabetic))
    add(evenly(0x20, 0x7E) | {"\n": 0.03, "\r": 0.03, "\t": 0.01}, 0.12)
    add(evenly(0x4E00, 0x9FFF), 0.02)
    add(evenly(0xD83C, 0xD83E), 0.005)
    add(evenly(0xDC00, 0xDFFF), 0.02)
    for code in [*range(9), *range(14, 32), *range(0x7F, 0xA0), 0xFFFE, 0xFFFF]:
        rates[code] = 0
    assert math.fsum(rates) < 1.01
    return rates
