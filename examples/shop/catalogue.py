"""Reads a product CSV from a shop system or a spreadsheet, and writes one.

Nothing here knows about jobs or databases. What cannot be read for certain is refused.
"""

import codecs
import csv
import dataclasses
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from pathlib import Path

import headers
from headers import CURRENCY
from shops import Layout

FIELDS = list(headers.SPELLINGS)

# What the products table can hold.
SKU_LENGTH = 255
NAME_LENGTH = 16_000  # Fits MySQL's TEXT, at four bytes a character.
PRICE_DIGITS = 15  # SQLite keeps no more than this exactly.
PRICE_DECIMALS = 6  # As PrestaShop writes them.
MAX_STOCK = 2**31 - 1

TOTALS = {"total", "totals", "subtotal", "grand total"}

TYPOGRAPHY = str.maketrans("\u2212\u2019\uff0e\uff0c", "-'.,")  # Minus, curly and full-width marks.
# Fits the table, and is not ambiguous, as three decimals can be.
PLAIN_PRICE = re.compile(
    rf"\d{{1,{PRICE_DIGITS - PRICE_DECIMALS}}}(?:[.,](?:\d\d?|\d{{4,{PRICE_DECIMALS}}}))?"
)
NUMBER = {  # By decimal mark. The whole part may be in groups: 1,234,567 or 12,34,567.
    mark: re.compile(
        rf"(?P<whole>-?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{gaps}])(?:\d\d\d?(?P=gap))*\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d+))?(?<=\d)"
    )
    for mark, gaps in {".": r",\s'", ",": r".\s'"}.items()
}
EXPONENT = re.compile(r"-?\d+(?:[.,]\d+)?[eE][-+]?\d\d?")  # A spreadsheet's "Scientific" format.
# A spreadsheet would run such a cell. As in WooCommerce's files, an apostrophe in front stops that.
FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")

ENCODING_ADVICE = (
    'Set the encoding to the one that it was saved in: cp1252 for Excel\'s "CSV", '
    'utf-16 for its "Unicode Text", or utf-8-sig for "CSV UTF-8".'
)
OPEN_QUOTE = (
    "a quote is not closed at the very end of its cell. "
    'Close it there, and write any quote inside the cell twice ("").'
)

csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # Descriptions can embed whole images.


class Unreadable(Exception):
    """The file cannot be imported. The text says why and what to do, and is meant for the user."""


@dataclasses.dataclass
class Survey:
    """What a file holds, and what an import of it leaves out."""

    rows: int = 0
    """How many `read_products` yields."""
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    """By field, the header of the column that holds it."""
    unused_columns: list[str] = dataclasses.field(default_factory=list)
    skipped: int = 0
    skipped_lines: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    """By reason, the first ten."""

    def skip(self, line: int, reason: str) -> None:
        self.skipped += 1
        if len(lines := self.skipped_lines.setdefault(reason, [])) < 10:
            lines.append(line)


def read_products(
    path: str | Path,
    encoding: str = "utf-8-sig",
    columns: dict[str, str] | None = None,
    notes: Survey | None = None,
) -> Iterator[dict]:
    """Yield a dict for each product's row, holding only one row in memory.

    It has "line", "sku", and those of "name", "price" and "stock" that the file has a column for.
    An empty cell is None. `columns` gives, by field, the header of any column that is not found by
    itself. `notes` is filled in with the columns, and with the rows that are skipped.
    """
    # Finding the file's decimal mark takes a pass of its own, so wait until a number needs it.
    marks = cache(lambda: _decimal_marks(path, encoding, columns or {}))
    for line, row in _rows(path, encoding, columns or {}, notes or Survey()):
        try:
            sku = row["sku"] = _text("SKU", row["sku"], SKU_LENGTH)
            if "E+" in sku and re.fullmatch(r"\d[.,]\d+E\+\d+", sku):
                raise ValueError(f"a spreadsheet rounded the SKU to {sku}. Format it as text.")
            if name := row.get("name"):
                escaped = name[0] == "'" and FORMULA.match(name)
                row["name"] = _text("name", name[1:].lstrip() if escaped else name, NAME_LENGTH)
            if price := row.get("price"):
                row["price"] = _price(price, marks)
            if stock := row.get("stock"):
                row["stock"] = _stock(stock, marks)
        except ValueError as error:
            raise Unreadable(f"Line {line}: {error}") from None
        row["line"] = line
        yield row


def survey(
    path: str | Path,
    encoding: str = "utf-8-sig",
    columns: dict[str, str] | None = None,
    check: Callable[[], None] = lambda: None,
) -> Survey:
    """Check the whole file. `check` is called now and then, and may raise to give up."""
    found = Survey()
    for _ in read_products(path, encoding, columns, found):
        found.rows += 1
        if found.rows % 1000 == 0:
            check()
    return found


def to_csv(rows: Iterable[tuple], header: bool) -> bytes:
    """Rows of SKU, name, price and stock: the start of a file if `header`, else a later part."""
    output = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    if header:
        output.writerow(["SKU", "Name", "Price", "Stock"])
    for sku, *others in rows:  # The import takes one apostrophe off any SKU.
        output.writerow([f"'{sku}" if sku[0] == "'" else _cell(sku), *map(_cell, others)])
    # Excel needs the byte-order mark to see UTF-8.
    return text.getvalue().encode("utf-8-sig" if header else "utf-8")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):  # Never three decimals, which could be read as thousands.
        return round(value, 2 if value == round(value, 2) else PRICE_DECIMALS)
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


# From a file to rows of text


def _lines(path: str | Path, encoding: str) -> Iterator[str]:
    try:
        with open(path, encoding=encoding) as file:
            if file.buffer.peek().startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise Unreadable(
                    "The file is a workbook (.xlsx, .xls, .ods) or a zip archive. Save it as CSV."
                )
            if not codecs.lookup(encoding).name.startswith("utf-8"):
                _refuse_utf_8(path, encoding)
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except IsADirectoryError:
        raise Unreadable(f"{path} is a folder. Pass the path of a CSV file.") from None
    except OSError as error:
        raise Unreadable(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except LookupError:
        raise Unreadable(f"There is no text encoding {encoding!r}. {ENCODING_ADVICE}") from None
    except UnicodeError:
        raise Unreadable(f"The file is not {encoding} text. {ENCODING_ADVICE}") from None


def _refuse_utf_8(path: str | Path, encoding: str) -> None:
    """UTF-8 can be read as cp1252 without an error, but "é" then becomes "Ã©"."""
    with suppress(UnicodeError), open(path, encoding="utf-8") as file:
        if sum(not line.isascii() for line in file):
            raise Unreadable(f"The file is UTF-8 text, not {encoding}. {ENCODING_ADVICE}")


def _find_header(top: list[str], chosen: dict[str, str]) -> tuple[int, str]:
    """Return how many lines come before the header, and its separator."""
    if not any(line.strip() for line in top):
        raise Unreadable("The file is empty. Export it again.")
    if "\0" in top[0] or top[0].startswith("ï»¿"):
        raise Unreadable(f"Line 1 has NUL characters or a stray byte-order mark. {ENCODING_ADVICE}")
    found = []
    for start in range(len(top)):
        for separator in ",;\t|":
            with suppress(csv.Error):
                cells = next(csv.reader(top[start:], delimiter=separator, skipinitialspace=True))
                fields = headers.candidates(cells, chosen)
                if "sku" in fields:
                    if len(fields) > 1:
                        return start, separator
                    found.append((start, separator))  # Perhaps a title, as in "Sorted by,SKU".
    if found:
        return found[0]
    if "sku" in chosen:
        raise Unreadable(
            f"No column is headed {chosen['sku']!r:.80}. Check how the file spells it."
        )
    raise Unreadable(
        f"There is no SKU column in the first {len(top)} lines. "
        'Head it "SKU", or set which of the columns holds the SKU.'
    )


def _columns(header: list[str], chosen: dict[str, str], line: int) -> dict[str, int]:
    found = headers.candidates(header, chosen)
    for field in chosen.keys() - found.keys():
        raise Unreadable(
            f"Line {line} has no column {chosen[field]!r:.80} for the {field}. "
            "Check how the file spells it."
        )
    for field, (first, *others) in found.items():
        if others:
            raise Unreadable(
                f"Line {line}: the columns {header[first]!r} and {header[others[0]]!r} could both "
                f"be the {field}. Rename one, or set which of the columns holds the {field}."
            )
    return {field: indexes[0] for field, indexes in found.items()}


def _rows(
    path: str | Path, encoding: str, chosen: dict[str, str], notes: Survey
) -> Iterator[tuple[int, dict]]:
    """Yield the line on which each product starts, and the text of the cells that are imported."""
    for field in chosen.keys() - headers.SPELLINGS.keys():
        raise Unreadable(f"There is no field {field!r:.80}. Choose sku, name, price or stock.")
    with closing(_lines(path, encoding)) as lines:
        top = list(islice(lines, 100))
        start, separator = _find_header(top, chosen)
        source = (last_line := line for line in chain(top[start:], lines))
        # Without `strict`, a quote left open would silently swallow the rows below it.
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        end = start  # The last line of the row before.
        try:
            header = next(reader)
            columns = _columns(header, chosen, start + 1)
            layout = Layout(header)
            used = {*columns.values(), *layout.extra_columns()}
            notes.columns = {field: header[index].strip() for field, index in columns.items()}
            others = (cell.strip()[:80] for index, cell in enumerate(header) if index not in used)
            notes.unused_columns = list(islice(filter(None, others), 500))
            width, needed = len(header), max(used) + 1
            named = max(index for index, cell in enumerate(header, 1) if cell.strip())
            end = start + reader.line_num
            for cells in reader:
                line, end = end + 1, start + reader.line_num
                size = len(cells)
                if size < width:
                    cells += [""] * (width - size)
                elif size > named and "".join(cells[named if size == width else 0 :]).strip():
                    raise Unreadable(
                        f"Line {line} has {size} cells, but the header names {named}. "
                        f"Put quotes around any value that contains {separator!r}."
                    )
                row = {}
                for field, index in columns.items():
                    row[field] = cells[index].strip() or None
                # Shopify and spreadsheets put an apostrophe before a SKU to keep it as text.
                sku = row["sku"] = (row["sku"] or "").removeprefix("'").lstrip()
                name = row.get("name")
                if not sku or (not name and sku.lower().rstrip(":") in TOTALS):
                    if "".join(cells).strip():
                        notes.skip(line, "a row of totals" if sku else "no SKU")
                        layout.fill_in_title(cells, row | {"sku": None})
                    continue
                if layout.is_store_view(cells, sku):
                    notes.skip(line, "a store view")
                    continue
                if size == 1 < named:
                    raise Unreadable(
                        f"Line {line} has only {sku[:40]!r}, but the header names {named} cells. "
                        f"Remove the line, or separate its cells with {separator!r}."
                    )
                if size < named and not last_line.endswith("\n"):
                    raise Unreadable(
                        f"Line {line} stops after {size} of {named} cells, so the file looks cut "
                        "short. Export it again, or complete the line."
                    )
                if size < needed:  # Taken as empty, the missing cells would erase what is stored.
                    raise Unreadable(
                        f"Line {line} has {size} of {named} cells, and stops before "
                        f"{header[needed - 1].strip()!r:.80}. Add the rest, even if empty."
                    )
                # A stray quote that happens to be closed on a later line is still valid CSV.
                if end > line and (
                    "\n" in sku or (name and "\n" in name and name.count(separator) >= named - 1)
                ):
                    raise Unreadable(f"Line {line}: {OPEN_QUOTE}")
                layout.require_one_sku(sku)
                layout.fill_in_title(cells, row)
                yield line, row
        except ValueError as error:
            raise Unreadable(f"Line {line}: {error}") from None
        except csv.Error:
            raise Unreadable(f"Line {end + 1}: {OPEN_QUOTE}") from None


# From text to values


def _text(field: str, text: str, limit: int) -> str:
    if not text.isascii():  # Text that looks the same should be the same.
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    if len(text) > limit:
        raise ValueError(f"the {field} has {len(text)} characters. Shorten it to {limit}.")
    if "\0" in text:
        raise ValueError(f"the {field} contains a NUL character. Remove it.")
    return text


def _price(text: str, marks: Callable[[], set[str]]) -> Decimal:
    if PLAIN_PRICE.fullmatch(text):
        return Decimal(text.replace(",", "."))
    price = _number("price", text, marks)
    if abs(price) >= (limit := 10 ** (PRICE_DIGITS - PRICE_DECIMALS)):
        raise ValueError(f"the price {text[:40]!r} is too large. It must be under {limit}.")
    if price != round(price, PRICE_DECIMALS):
        raise ValueError(f"the price {text[:40]!r} has over {PRICE_DECIMALS} decimals. Round it.")
    return price


def _stock(text: str, marks: Callable[[], set[str]]) -> int | None:
    digits = text.removesuffix(".0000")  # As Magento writes it.
    if digits.isdecimal() and len(digits) < 10:
        return int(digits)
    if text == "parent":  # A WooCommerce variation with no stock of its own.
        return None
    stock = _number("stock", text, marks)
    if abs(stock) > MAX_STOCK or stock != int(stock):
        raise ValueError(f"the stock {text[:40]!r} must be a whole number, up to {MAX_STOCK}.")
    return int(stock)


def _number(field: str, text: str, marks: Callable[[], set[str]]) -> Decimal:
    readings = _readings(field, text)
    values = set(readings.values())
    if not values:
        raise ValueError(
            f"the {field} {text[:40]!r} is not a plain number. Write one, or leave it empty."
        )
    if len(values) == 1:
        return values.pop()
    if len(marks()) == 1:
        return readings[min(marks())]
    small, large = sorted(values, key=abs)
    raise ValueError(
        f"the {field} {text!r} is ambiguous, and the file's other numbers do not settle whether "
        f"its mark is for thousands or decimals. Write {large} or {small:.4f}."
    )


def _readings(field: str, text: str) -> dict[str, Decimal]:
    """Return the value under each decimal mark that fits: "1,5" has one, and "1,500" two."""
    # WooCommerce puts an apostrophe before a minus, so that spreadsheets see no formula.
    text = text.removeprefix("'").translate(TYPOGRAPHY)
    if field == "price":
        text = re.sub(rf"^(-?){CURRENCY}\s*|\s*{CURRENCY}$", r"\1", text, count=1)
    if EXPONENT.fullmatch(text):
        fitting = [mark for mark in NUMBER if mark in text] or list(NUMBER)
        return dict.fromkeys(fitting, Decimal(text.replace(",", ".")))
    readings = {}
    for mark, pattern in NUMBER.items():
        if match := pattern.fullmatch(text):
            whole, gap, fraction = match.groups("")
            readings[mark] = Decimal(f"{whole.replace(gap, '')}.{fraction}")
    return readings


def _decimal_marks(path: str | Path, encoding: str, chosen: dict[str, str]) -> set[str]:
    """Return the decimal marks of the file's numbers that can be read in only one way."""
    marks: set[str] = set()
    for _, row in _rows(path, encoding, chosen, Survey()):
        for field in ("price", "stock"):
            if (text := row.get(field)) and not text.isdecimal():
                readings = _readings(field, text)
                if len(readings) == 1:
                    marks.update(readings)
    return marks
