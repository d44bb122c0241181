#!/usr/bin/env python3
"""Build the encoding detector's model, or check that the committed one is fresh.

The file is `Model` in kernels/src/encoding/model.cuh, and then the tables that it points at.
"""

import argparse
import math
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from alphabets import Chain, ascii_pairs, case_of
from candidates import ENCODINGS, LATIN, MULTI_BYTE, OTHER, SHARED_PROFILES, Language, characters
from ideographs import code_rates, is_lead, unit_rates

MODEL = Path(__file__).resolve().parents[2] / "kernels/src/encoding/model.bin"

# As in model.cuh.
CANDIDATES, FIRST_LATIN, PROFILES, RANKS = 256, 64, 32, 64
MAX_COST, MAX_LETTERS_COST, COST_PER_BIT = 127, 31, 4

# No pair of valid characters costs more, so that one oddity cannot outweigh much text.
MAX_PAIR_BITS = 22

# One or two high bytes are far more often a Western symbol or accent than a word in another script.
SCRIPT_BITS = 3

# What a byte costs as binary data. Above 8, so that text gets the benefit of the doubt.
BINARY_BITS = 9.5

# EBCDIC pays for having an ASCII character that is rarer than this.
RARE_ASCII = 0.002

# How often Mac Arabic takes a character from its second copy of ASCII.
COPY_SHARE = 0.02

# ASCII near an accent may be markup or another language, so it counts for only so much.
PROFILE_NOISE, PROFILE_WEIGHT = 0.25, 0.6

# After a multi-byte character, an ASCII letter or other ASCII: the chance of another character.
CHARACTER_CHANCE = [0.85, 0.004, 0.2]


def cost(chance: float, max_bits: float = MAX_COST / COST_PER_BIT) -> int:
    bits = -math.log2(chance) if chance > 0 else math.inf
    return round(COST_PER_BIT * min(max(bits, 0), max_bits))


def is_telling(byte: int) -> bool:
    """Of the low bytes, these tell EBCDIC from ASCII, and one of its pages from the other."""
    return byte >= 0x80 or byte == ord(" ") or characters("037")[byte] != characters("500")[byte]


class Candidate(NamedTuple):
    encoding: str
    rarity: float
    profile: int
    # Costs of a class after a class, in rows.
    pairs: tuple[bytes, ...]
    # For each byte: its class, its cost within that, its case, and the cost of having it.
    classes: bytes = bytes(256)
    extras: bytes = bytes(256)
    cases: bytes = bytes(256)
    presence: bytes = bytes(256)
    case_pairs: bytes = bytes(9)


def single_byte(language: Language, profile: int) -> Iterable[Candidate]:
    chain = Chain(language)
    # A square holds the chance of each class's most common character.
    tops = dict.fromkeys(chain.classes, 0.0)
    for character in chain.repertoire:
        name = chain.class_of(character)
        tops[name] = max(tops[name], chain.rate_in_use(character))

    def pair(first: str | int, second: str | int) -> int:
        share = tops[second] and tops[second] / chain.totals[second]
        # The chance of a repeat already is that of a class in use.
        share = min(share, 1) if first == second else share
        return cost(chain.after(first, second) * share, MAX_PAIR_BITS)

    pairs = tuple(bytes(pair(first, second) for second in tops) for first in tops)

    def extra(byte: int, character: str, is_ebcdic: bool) -> int:
        rate = chain.rate_in_use(character)
        is_copy = byte >= 0x80 and " " < character < "\x80" and not is_ebcdic
        share = rate and rate / tops[chain.class_of(character)]
        return cost(share * COPY_SHARE if is_copy else share)

    def presence(byte: int, character: str) -> int:
        if character == chr(byte) < "\x80":
            return 0
        rate = chain.rate(character)
        usual = RARE_ASCII if character.isascii() else 0
        return cost(rate and rate / max(chain.rate_in_use(character), usual))

    rarity = language.rarity + (0 if language.script == "LATIN" else SCRIPT_BITS)
    for encoding in language.encodings.split():
        table = characters(encoding)
        yield Candidate(
            encoding,
            rarity + ENCODINGS[encoding].rarity,
            profile,
            pairs,
            classes=bytes(chain.classes.index(chain.class_of(c)) for c in table),
            extras=bytes(extra(byte, c, table[0x40] == " ") for byte, c in enumerate(table)),
            cases=bytes(map(case_of, table)),
            presence=bytes(presence(byte, c) for byte, c in enumerate(table)),
            case_pairs=bytes(cost(chain.case_after(a, b)) for a in range(3) for b in range(3)),
        )


class MultiByte(NamedTuple):
    candidate: Candidate
    leads: bytes
    starts: bytes
    trails: bytes


def multi_byte(language: Language, encoding: str) -> MultiByte:
    codes = code_rates(language, encoding)
    firsts: dict[int, float] = defaultdict(float)
    for code, rate in codes.items():
        firsts[code[0]] += rate

    def start(byte: int, character: float) -> int:
        if byte >= 0x80:
            return cost(character * firsts[byte])
        text = chr(byte)
        if text in " \n":
            return cost((1 - character) * (0.7 if language.locale == "ko" else 0.2))
        return cost((1 - character) * (0.003 if text.isalpha() else 0.02))

    def trail(first: int, second: int) -> int:
        rate = codes.get(bytes([first, second]), 0)
        return cost(rate and rate / firsts[first])

    rarity = language.rarity + ENCODINGS[encoding].rarity
    return MultiByte(
        Candidate(encoding, rarity, PROFILES - 1, (b"\0",)),
        leads=bytes(0xFF * is_lead(byte, encoding) for byte in range(256)),
        starts=bytes(start(byte, chance) for chance in CHARACTER_CHANCE for byte in range(256)),
        trails=bytes(trail(first, second) for first in range(0x80, 0x100) for second in range(256)),
    )


def profiles(languages: list[Language]) -> list[bytes]:
    """What each pair of ASCII letters costs each language, over what it costs the best."""
    tables = [ascii_pairs(language) for language in languages]
    columns = [bytearray(32 * 32) for _ in range(PROFILES)]
    for a in range(27):
        for b in range(27) if a else range(1, 27):
            chances = [table[a][b] for table in tables]
            noise = PROFILE_NOISE * math.fsum(chances) / len(chances)
            # ASCII among other scripts is mostly English, and there is little of it.
            chances.append(0.8 * chances[0])
            for column, chance in zip(columns, chances, strict=True):
                ratio = (chance + noise) / (max(chances) + noise)
                column[32 * a + b] = min(cost(ratio**PROFILE_WEIGHT), MAX_LETTERS_COST)
    return list(map(bytes, columns))


def interleaved(columns: Iterable[bytes]) -> bytes:
    return b"".join(map(bytes, zip(*columns, strict=True)))


def build() -> bytes:
    multi = [
        multi_byte(language, name) for language in MULTI_BYTE for name in language.encodings.split()
    ]
    # Binary data is noise, or the runs of ff in erased memory and negative numbers.
    noise = cost(2**-BINARY_BITS)
    pairs, classes = (bytes([noise, noise]), bytes([noise, 0])), bytes(255) + b"\1"
    binary = Candidate("binary", ENCODINGS["binary"].rarity, PROFILES - 1, pairs, classes)
    candidates = [*(each.candidate for each in multi), binary]
    for language in OTHER:
        candidates += single_byte(language, PROFILES - 1)
    assert len(candidates) <= FIRST_LATIN, len(candidates)
    # A second copy of a candidate changes no answer.
    candidates += [binary] * (FIRST_LATIN - len(candidates))
    plain = [each for each in LATIN if not each.style and each.locale not in SHARED_PROFILES]
    assert len(plain) == PROFILES - 1, len(plain)
    for language in LATIN:
        locale = SHARED_PROFILES.get(language.locale, language.locale)
        profile = [each.locale for each in plain].index(locale)
        candidates += single_byte(language, profile)
    assert len(candidates) <= CANDIDATES, len(candidates)
    candidates += [candidates[-1]] * (CANDIDATES - len(candidates))

    tables, starts = b"", {}
    for square in dict.fromkeys(each.pairs for each in candidates):
        starts[square] = len(tables)
        tables += b"".join(square)
    parts = [
        interleaved(each.presence for each in candidates),
        sum(is_telling(byte) << byte for byte in range(256)).to_bytes(32, "little"),
        interleaved(profiles(plain)),
        interleaved(each.leads for each in multi),
        interleaved(each.starts for each in multi),
        interleaved(each.trails for each in multi),
        bytes(map(cost, unit_rates())),
        bytes(cost(2 ** (ENCODINGS["1252"].rarity - each.rarity)) for each in candidates),
        bytes(each.profile for each in candidates),
        bytes(list(ENCODINGS).index(each.encoding) for each in candidates),
        bytes(encoding.id for encoding in ENCODINGS.values()).ljust(RANKS, b"\xff"),
    ]
    for each in candidates:
        parts.append(struct.pack("<IB9s2x", starts[each.pairs], len(each.pairs), each.case_pairs))
        parts += [each.classes, each.extras, each.cases]
    return b"".join([*parts, tables])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the model is stale")
    check = parser.parse_args().check
    model = build()
    if check and model != MODEL.read_bytes():
        sys.exit("the model is stale, run scripts/encoding/train.py")
    if not check:
        MODEL.write_bytes(model)
    print(f"{MODEL.name}: {len(model)} bytes")


if __name__ == "__main__":
    main()
