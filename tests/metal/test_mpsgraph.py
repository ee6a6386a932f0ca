"""docs/mpsgraph.md covers all of MPSGraph's interface, and names only what alnico has."""

import csv
import functools
import inspect
import re
from pathlib import Path

import pytest

import alnico as al

TESTS = Path(__file__).parents[1]
LINES = (TESTS / "data" / "mpsgraph-api.tsv").read_text().splitlines()
API = list(csv.DictReader((line for line in LINES if line[0] != "#"), delimiter="\t"))


def rows(heading):
    """The cells of each row of the tables whose first column has this heading."""
    page = (TESTS.parent / "docs" / "mpsgraph.md").read_text()
    tables = re.findall(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    return [line.strip("| ").split(" | ") for line in "".join(tables).splitlines()]


def members(kind, pattern):
    """The names of one kind, each with the part of its class's name that `pattern` picks."""
    matches = ((re.fullmatch(pattern, row["class"]), row) for row in API if row["kind"] == kind)
    return {(match[1], row["name"]) for match, row in matches if match}


def without_shared_words(value, name):
    for word in re.findall("[A-Z][a-z]*", name):
        if not value.startswith(word):
            break
        value = value.removeprefix(word)
    return value


def test_each_method_has_one_row():
    methods = {selector.split(":")[0] for _, selector in members("method", "(MPSGraph)")}
    assert sorted(name for name, _ in rows("Method")) == sorted(methods)
    for name, answer in rows("Method"):
        assert "`al." in answer or answer.startswith("None: "), name


def test_each_property_of_a_descriptor_is_listed():
    listed = {
        (descriptor, name)
        for descriptors, names, _ in rows("Descriptors")
        for descriptor in descriptors.split(", ")
        for name in names.split(", ")
    }
    properties = members("property", "MPSGraph(.+)Descriptor")
    assert properties <= listed
    assert {name for _, name in listed} == {name for _, name in properties}


def test_each_value_of_an_enumeration_is_listed():
    listed = {(name, value) for name, text, _ in rows("Enumeration") for value in text.split(", ")}
    assert listed == {
        (name, without_shared_words(value, f"MPSGraph{name}"))
        for name, value in members("constant", "MPSGraph(.+)")
    }


@pytest.mark.parametrize("heading", ["In MPSGraph", "Method", "Descriptors", "Enumeration"])
def test_each_name_in_backticks_exists(heading):
    """That is a public name, or a parameter of the function before it."""
    for row in rows(heading):
        function = None
        for name in re.findall("`(.*?)`", row[-1]):
            if name.startswith("al."):
                function = functools.reduce(getattr, name.split(".")[1:], al)
            else:
                assert name.split("=")[0] in inspect.signature(function).parameters, row
