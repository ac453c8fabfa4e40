import unicodedata

import pytest

import tinygrad_edu as te

SAMPLE = "Café “naïve” costs 3 €.\nA second line.\n"


def read(tmp_path, content, **options):
    (tmp_path / "book.txt").write_bytes(content)
    data = te.datasets.text(tmp_path / "book.txt", **options)
    return data.decode(data.train) + data.decode(data.test)


def test_the_default_is_english_with_its_last_tenth_held_out():
    data = te.datasets.text()
    assert len(data.train) > 300_000 and len(data.train) / len(data.test) == pytest.approx(9, abs=0.001)
    assert " statement " in data.decode(data.train)


def test_characters_are_numbered_in_sorted_order():
    data = te.datasets.Text("abracadabra")
    assert (data.alphabet, data.encode("cab").tolist(), data.decode([4, 0])) == ("abcdr", [2, 0, 1], "ra")
    with pytest.raises(ValueError, match="never uses 'z'"):
        data.encode("zb")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_usual_encodings_and_line_ends_give_the_same_text(encoding, newline, tmp_path):
    assert read(tmp_path, SAMPLE.replace("\n", newline).encode(encoding)) == SAMPLE


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "cp1251", "latin-1", "gbk", "utf-16-le", "utf-32-be"])
def test_any_other_encoding_is_asked_for_and_then_obeyed(encoding, tmp_path):
    text = "Yes is да in Moscow, and a café is a kawiarnia in Łódź.".encode(encoding, "ignore").decode(encoding)
    with pytest.raises(ValueError, match="book.txt, line 1.*--encoding"):
        read(tmp_path, text.encode(encoding))
    assert read(tmp_path, text.encode(encoding), encoding=encoding) == text


def test_a_byte_order_mark_outranks_the_option(tmp_path):
    assert read(tmp_path, SAMPLE.encode("utf-8-sig"), encoding="cp1251") == SAMPLE


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(ValueError, match="huge.txt is larger than the limit of 100 MB"):
        te.datasets.text(tmp_path / "huge.txt")


def test_an_accent_is_one_character(tmp_path):
    assert read(tmp_path, unicodedata.normalize("NFD", SAMPLE).encode()) == SAMPLE


def test_another_code_page_is_asked_for_and_not_guessed(tmp_path):
    russian = "1.\nПривет, мир"
    with pytest.raises(ValueError, match="book.txt, line 2.*--encoding"):
        read(tmp_path, russian.encode("cp1251"))
    assert read(tmp_path, russian.encode("cp1251"), encoding="cp1251") == russian
    for name in ("klingon", "hex"):
        with pytest.raises(ValueError, match=f"no encoding '{name}'"):
            read(tmp_path, b"text", encoding=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "no text"),
        (b"%PDF-1.7", "is a PDF"),
        (b"PK\x03\x04", "zip archive"),
        (b"one\ntwo\0\0", "line 2.*zero byte"),
        (SAMPLE.encode() + b"\xe9", "line 3: byte 0xE9"),
    ],
    ids=range(5),
)
def test_what_is_not_text_is_refused(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)
