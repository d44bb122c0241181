"""How the characters between words behave.

Word lists say nothing about these, and messages little, so the rates are the trainer's own
estimates. What a language's messages show is added to them.
"""

from typing import NamedTuple


class Group(NamedTuple):
    """Characters that turn up in the same places."""

    # Characters, and how many of each a million characters of text hold.
    rates: dict[str, float]
    # The shares that follow a letter, precede a letter, and repeat the group.
    after_letter: float
    before_letter: float
    repeats: float = 0.01
    # How many times likelier the group is next to a digit.
    near_digit: float = 1


BOX = "".join(map(chr, range(0x2500, 0x25A1)))
DIGITS = Group({"0123456789": 2500, "٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹๐๑๒๓๔๕๖๗๘๙": 30}, 0.01, 0.02, 0.5)

# A value is read as if a NUL came before it. It may start in the middle of a word.
CONTROLS = Group({"\0": 20}, 0.3, 0.7)

# Whatever is in no other group.
RARE = Group({}, 0.1, 0.15, 0.05, 3)
RARE_RATE = 0.7

GROUPS = [
    CONTROLS,
    RARE,
    DIGITS,
    Group({" ": 140_000, "\n\r": 5000, "\t": 1000}, 0.82, 0.92, 0.03),
    Group({".,": 9000, ":": 1500, ";!?،": 700, "؛؟": 200}, 0.9, 0.03, 0.03),
    Group({">": 2000, "(": 1000, "[": 300, "{@#$": 60}, 0.05, 0.7),
    Group({"<": 2000, ")": 1000, "]": 300, "}%": 100}, 0.6, 0.03),
    Group({"-": 2500, "'": 1200, '"': 1500, "/": 500, "_&=*+": 150, "\\^`~": 10}, 0.5, 0.5, 0.05),
    Group({"\xa0": 200}, 0.4, 0.5, 0.2, 3),
    Group({"’": 400, "´": 12, "\xad": 10, "\u200c\u200d\u200e\u200f": 15, "־׳״": 20}, 0.9, 0.75),
    Group({"„": 50, "‘": 40, "¿¡": 5, "‚‹": 2}, 0.02, 0.8),
    # Languages differ in which way these point.
    Group({"“«": 200}, 0.2, 0.7),
    Group({"»": 200}, 0.5, 0.2),
    Group({"”": 200, "…": 80, "›": 3}, 0.6, 0.03),
    Group({"—": 120}, 0.4, 0.4),
    Group({"–": 250, "|": 150, "•": 30, "·": 15, "―": 3}, 0.08, 0.08, 0.02, 2),
    Group({"€": 50, "£": 30, "©": 25, "§№": 12, "¥¢₪₫฿×±µ": 3}, 0.02, 0.05, 0.01, 6),
    Group({"°": 40, "®²": 15, "™º": 10, "ª": 5, "³": 3, "¹": 1}, 0.35, 0.05, 0.01, 10),
    Group({"½": 3, "¼¾‰": 1}, 0.01, 0.02, 0.01, 20),
    Group({"─═": 15, "│║█░▒▓▄▀■": 2, BOX: 0.5}, 0.02, 0.02, 0.8),
]

GROUP_OF = {
    character: (index, rate)
    for index, group in reversed(list(enumerate(GROUPS)))
    for characters, rate in reversed(group.rates.items())
    for character in characters
}
