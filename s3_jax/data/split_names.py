"""The usual spellings of the splits' names."""

import re

_SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_COMPOUND = re.compile("(train|training|val|valid|validation|test)(?:set|data|val|list|labels?)")


def parse_split_name(text: str) -> str | None:
    """The split that a directory name or a table cell names, if any."""
    folded = text.strip().casefold()
    return next((split for split, spellings in _SPELLINGS.items() if folded in spellings), None)


def split_words(name: str) -> list[str]:
    """The lowercase words of a name in snake case or camel case, without its digits."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_a-zA-Z]+", name)]


def find_splits_in_name(name: str) -> set[str]:
    """The splits that are words of `name`, as in seg_train, TestSet and test1."""
    return set(filter(None, map(parse_split_name, split_words(name))))


def infer_split(name: str) -> str | None:
    """The one split that `name` mentions, in a compound such as trainval or testset too."""
    words = (
        match[1] if (match := _COMPOUND.fullmatch(word)) else word for word in split_words(name)
    )
    splits = find_splits_in_name(" ".join(words))
    return splits.pop() if len(splits) == 1 else None
