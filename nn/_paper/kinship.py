"""The paper's two family trees (Fig. 2), and the questions that they answer.

The trees are Geoffrey Hinton's; the UCI Machine Learning Repository has them as its Kinship set.
"""

from __future__ import annotations

from collections.abc import Iterator

# Oldest first. Men have the even places, and namesakes in the two trees have the same place.
ENGLISH = (
    "Christopher", "Penelope", "Andrew", "Christine",
    "Arthur", "Margaret", "James", "Victoria", "Charles", "Jennifer",
    "Colin", "Charlotte",
)  # fmt: skip
ITALIAN = (
    "Roberto", "Maria", "Pierro", "Francesca",
    "Emilio", "Gina", "Marco", "Lucia", "Tomaso", "Angela",
    "Alfonso", "Sophia",
)  # fmt: skip
GENERATIONS = (1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3)
CHILDREN = {
    ("Christopher", "Penelope"): {"Arthur", "Victoria"},
    ("Andrew", "Christine"): {"James", "Jennifer"},
    ("Arthur", "Margaret"): set(),
    ("James", "Victoria"): {"Colin", "Charlotte"},
    ("Charles", "Jennifer"): set(),
}

PEOPLE = ENGLISH + ITALIAN
RELATIONS = (
    "father", "mother", "husband", "wife", "son", "daughter",
    "brother", "sister", "uncle", "aunt", "nephew", "niece",
)  # fmt: skip


def questions() -> dict[tuple[str, str], set[str]]:
    """Every (person, relation) that has an answer: ("Colin", "aunt") is Jennifer and Margaret."""
    english = {
        (person, relation): answers
        for person in ENGLISH
        for relation, answers in zip(RELATIONS, _relatives(person), strict=True)
        if answers
    }
    translate = dict(zip(ENGLISH, ITALIAN, strict=True))
    italian = {
        (translate[person], relation): {translate[name] for name in answers}
        for (person, relation), answers in english.items()
    }
    return english | italian


def _relatives(person: str) -> Iterator[set[str]]:
    """The answers for each of RELATIONS in turn."""
    me, men = {person}, set(ENGLISH[::2])
    uncles_and_aunts = _siblings(_parents(me)) | _spouses(_siblings(_parents(me)))
    nephews_and_nieces = _children(_siblings(me | _spouses(me)))
    near = _parents(me), _spouses(me), _children(me), _siblings(me)
    for group in (*near, uncles_and_aunts, nephews_and_nieces):
        yield group & men
        yield group - men


def _parents(people: set[str]) -> set[str]:
    return {p for couple, children in CHILDREN.items() if children & people for p in couple}


def _children(people: set[str]) -> set[str]:
    return {c for couple, children in CHILDREN.items() if people & set(couple) for c in children}


def _spouses(people: set[str]) -> set[str]:
    return {p for couple in CHILDREN if people & set(couple) for p in couple} - people


def _siblings(people: set[str]) -> set[str]:
    return _children(_parents(people)) - people
