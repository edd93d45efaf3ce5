import csv
import subprocess
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import pytest

from examples.shop import generate
from tests.shop.example import catalogue

Unreadable, survey = catalogue.Unreadable, catalogue.survey

HEADER = "SKU,Name,Price,Stock\n"
PLAIN = HEADER + 'K-1,"Kettle, crème",24.50,3\nP-2,Peg,,\n'
PRODUCTS = [
    {"sku": "K-1", "name": "Kettle, crème", "price": Decimal("24.50"), "stock": 3},
    {"sku": "P-2", "name": "Peg", "price": None, "stock": None},
]


def read_products(path, **options):
    rows = catalogue.read_products(path, **options)
    return [{field: row[field] for field in row if field != "line"} for row in rows]


def count_products(path):
    return survey(path).rows


@pytest.fixture
def path(tmp_path):
    return tmp_path / "products.csv"


@pytest.fixture
def read(path):
    def read(text, saved_as="utf-8", **options):
        path.write_bytes(text.encode(saved_as))
        return read_products(path, **options)

    return read


@pytest.fixture
def column(read):
    def column(field, *cells):
        rows = "".join(f'A-{n},"{cell}"\n' for n, cell in enumerate(cells))
        return [row[field] for row in read(f"sku,{field}\n{rows}")]

    return column


@pytest.mark.parametrize(
    "header",
    [
        "SKU,Name,Regular price,Stock,Sale price,In stock?",
        "sku,name,price,qty,special_price,out_of_stock_qty",
        "Reference #,Name *,Price tax excluded,Quantity,Wholesale price,Supplier reference #",
        "Variant SKU,Title,Variant Price,Variant Inventory Qty,Option1 Name,SEO Title",
        ' sku ,PRODUCT_NAME,"Price\n(EUR)",QTY ,Notes,Notes',
        "SKU,Item description,Unit price,On hand,Cost price,On order",
        "sku,post_title,regular_price,stock_quantity,sale_price,stock_status",
        "ItemCode,ItemName,RetailPrice,QtyOnHand,ListPrice,QtyAvailable",
        "SKU,Name,Price,Stock,Item number,Item description",
        "Product SKU,Name,Price,Stock,Reference,Product reference",
    ],
)
def test_each_shop_has_its_own_headers(read, header):
    assert read(f'{header}\nK-1,"Kettle, crème",24.50,3,9,9\nP-2,Peg,,,9,9\n') == PRODUCTS


SAVED = {
    "plain": PLAIN,
    "bom": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no final newline": PLAIN.rstrip(),
    "empty rows": "\n" + PLAIN.replace("\n", "\n\n,,,\n  \n,,,,,,\n"),
    "title": '"Winter list\nSorted by,SKU\n\n' + PLAIN,
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "no-break spaces": PLAIN.replace(" ", "\xa0"),
    "decomposed accents": PLAIN.replace("è", "e\u0300"),
    "rows without their unused cells": PLAIN.replace("Stock", "Stock,Notes"),
    "SKUs marked as text": PLAIN.replace("K-1", "'K-1"),
    "spaces": 'SKU , Name, Price, Stock\n K-1 , "Kettle, crème", 24.50\xa0, 3\nP-2, Peg, , \n',
    "semicolons": "sep=;\nSKU;Name;Price;Stock\nK-1;Kettle, crème;24,5;3\nP-2;Peg;;\n",
    "tabs, reordered": "Stock\tPrice\tSKU\tName\n3\t24.5\tK-1\tKettle, crème\n\t\tP-2\tPeg\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(read, form):
    assert read(SAVED[form]) == PRODUCTS


def test_a_long_description_with_line_breaks(read):
    text = 'sku,description,price\nA,"' + 'a ""b"", c\n' * 50_000 + '",5\n'
    assert read(text) == [{"sku": "A", "price": 5}]


def test_absent_columns_are_left_out(read):
    assert read("Stock,SKU\n4,007\n") == [{"sku": "007", "stock": 4}]
    assert read("SKU\nA\n") == [{"sku": "A"}]
    assert read(HEADER) == []


def test_what_a_file_leaves_out_is_reported(path):
    path.write_text("SKU,Label,Price,\nA,Peg,1,\n,Gift card,2,\nTotal,,3,\n")
    assert survey(path) == catalogue.Survey(
        rows=1,
        columns={"sku": "SKU", "price": "Price"},
        unused_columns=["Label"],
        skipped=2,
        skipped_lines={"no SKU": [3], "a row of totals": [4]},
    )


MAGENTO = """\
sku,store_view_code,product_type,name,price,qty
K-1,,simple,"Kettle, crème",24.500000,3.0000
K-1,default,simple,,,
K-1,de,simple,Kessel,22.000000,
P-2,,simple,Peg,,
"""


def test_magentos_store_views_leave_the_product_alone(read, path):
    assert read(MAGENTO) == PRODUCTS
    assert survey(path).skipped_lines == {"a store view": [3, 4]}


SHOPIFY = """\
Handle,Title,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Image Src
apron,Apron,S,'0041,1,9.00,a.jpg
apron,,M,'0042,2,9.50,
apron,,,,,,b.jpg
tee,'90s tee,S,,0,5.00,
tee,,M,T-M,4,5.00,
"""


@pytest.mark.parametrize("handle", ["Handle", "URL handle"])
def test_shopifys_variants_take_their_handles_title(read, path, handle):
    assert [tuple(row.values()) for row in read(SHOPIFY.replace("Handle", handle))] == [
        ("Apron", "0041", 1, 9),
        ("Apron", "0042", 2, Decimal("9.5")),
        ("'90s tee", "T-M", 4, 5),
    ]
    assert survey(path).unused_columns == ["Option1 Value", "Image Src"]


@pytest.mark.parametrize("again", ["Crème", "cre\u0300me", " crème "])
def test_a_handle_that_looks_the_same_is_the_same(read, again):
    rows = read(f"Handle,Title,Variant SKU\ncrème,Cream,A\n{again},,B\n")
    assert [row["name"] for row in rows] == ["Cream", "Cream"]


ETSY = """\
TITLE,DESCRIPTION,PRICE,CURRENCY_CODE,QUANTITY,"VARIATION 1 VALUES",SKU
"Kettle, crème","Enamel.
Two litres.",24.50,USD,3,,K-1
Peg,,,USD,,"Oak,Ash",P-2
"""


def test_a_comma_parts_skus_only_in_etsys_files(read):
    assert read(ETSY) == PRODUCTS
    assert read('SKU,Price\n"M8x1,25",2\n') == [{"sku": "M8x1,25", "price": 2}]


def test_any_header_can_be_named(read):
    text = "Liste\nUGS;Nom;Price (EUR);Price (USD);Name\nK-1;Bouilloire;24,5;27,5;Kettle\n"
    columns = {"sku": "ugs", "name": "Nom", "price": "Price (USD)"}
    expected = {"sku": "K-1", "name": "Bouilloire", "price": Decimal("27.5")}
    assert read(text, columns=columns) == [expected]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sku": "UGS"}, "No column is headed 'UGS'"),
        ({"stock": "Lager"}, "no column 'Lager' for the stock"),
        ({"colour": "Name"}, "no field 'colour'"),
    ],
)
def test_a_named_header_must_be_there(read, columns, message):
    with pytest.raises(Unreadable, match=message):
        read(PLAIN, columns=columns)


def test_rows_without_a_sku_are_counted_but_not_checked(read, path):
    rows = read(PLAIN + " ,Gift card,ask us,lots\n,,,\nTotal,,24.50,3\nTOTAL,Engine oil,9,1\n")
    assert [row["sku"] for row in rows] == ["K-1", "P-2", "TOTAL"]
    assert (survey(path).rows, survey(path).skipped) == (3, 2)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0", "0"),
        ("7,5", "7.5"),
        (".5", "0.5"),
        ("0,125", "0.125"),
        ("1234.567", "1234.567"),
        ("16.658333", "16.658333"),
        ("19.99000000", "19.99"),
        ("999999999.999999", "999999999.999999"),
        ("1,234.50", "1234.5"),
        ("1.234,50", "1234.5"),
        ("1\u202f234,50", "1234.5"),
        ("CHF 1'234.50", "1234.5"),
        ("1.234.567", "1234567"),
        ("₹1,23,456.50", "123456.5"),
        ("\uff19\uff0e\uff15", "9.5"),
        ("1.250E+01", "12.50"),
        ("1,250E+01", "12.50"),
        ("1e3", "1000"),
        ("$9.99", "9.99"),
        ("9,99\xa0€", "9.99"),
        ("-$5", "-5"),
    ],
)
def test_prices(column, text, value):
    assert column("price", text) == [Decimal(value)]


@pytest.mark.parametrize(
    "text",
    [
        "free",
        "NaN",
        "1e",
        "1e9999",
        "1_000",
        "1.2.3",
        "12 50",
        "1,23.4",
        "5-9",
        "10%",
        "50¢",
        "2k",
        "-",
        "€",
    ],
)
def test_what_is_not_a_price_is_refused(column, text):
    with pytest.raises(Unreadable, match=r"Line 3: the price .* is not a plain number") as caught:
        column("price", "1.50", text)
    assert text in str(caught.value)


@pytest.mark.parametrize(
    ("text", "evidence", "value"),
    [
        ("1.234", "9.99", "1.234"),
        ("1.234", "9,99", "1234"),
        ("1,234", "9.99", "1234"),
        ("1,234", "9,99", "1.234"),
        ("$1,234", "2,000,000", "1234"),
    ],
)
def test_other_prices_settle_an_ambiguous_one(column, text, evidence, value):
    assert column("price", text, *["5"] * 200, evidence)[0] == Decimal(value)
    assert column("price", evidence, text)[1] == Decimal(value)


@pytest.mark.parametrize("others", [[], ["5", "2.500", "1 000"], ["9.99", "9,99"]])
@pytest.mark.parametrize("text", ["1.234", "1,234"])
def test_an_ambiguous_price_is_never_guessed(column, text, others):
    with pytest.raises(Unreadable, match=rf"Line 2: the price '{text}'.* Write 1234 or 1\.2340"):
        column("price", text, *others)


def test_a_skipped_row_settles_nothing(read):
    with pytest.raises(Unreadable, match="ambiguous"):
        read("sku;price\nA;1.234\n;9,99\n")


def test_stock(column, read):
    cells = ["0", "100.0000", "-2", "'-2", "\u22122", "1 200", "2147483647", "parent"]
    assert column("stock", *cells) == [0, 100, -2, -2, -2, 1200, catalogue.MAX_STOCK, None]
    assert read("sku;price;stock\nA;9,99;1.200\n")[0]["stock"] == 1200


REFUSED = {
    "The file is empty": " \n\n",
    "no SKU column": "Name,Supplier reference #\nPeg,5\n",
    "Line 2: the columns 'Price' and 'Regular price'": "List\nSKU,Price,Regular price\nA,1,2\n",
    "Line 2 has 5 cells": HEADER + "A,Peg,12,50,4\n",
    "Line 3 has 5 cells": HEADER + "\nA,Peg,12,50,\n",
    "Line 2 has 3 cells, but the header names 2": "SKU,Price,\nA,12,50\n",
    "Line 4 has only 'B;Cup;2;2'": PLAIN + "B;Cup;2;2\n",
    "Line 4 stops after 3 of 4 cells": PLAIN + "B,Cup,2",
    "Line 3 has 2 of 4 cells, and stops before 'Stock'": PLAIN.replace("Peg,,", "Peg"),
    "Line 6: the row is for the store view 'fr'": MAGENTO + "K-1,fr,simple,,,\n",
    "Line 7: the handle 'apron' has no title": SHOPIFY + "apron,,L,'0043,1,9.00,\n",
    "Line 4: 'P-OAK,P-ASH' is several SKUs": ETSY.replace("P-2", '"P-OAK,P-ASH"'),
    "Line 2: a quote": HEADER + 'A,"Peg,1,1\nB,Cup,2,2\n',
    "Line 3: a quote": HEADER + '\nA,"Peg,1,1\nB,"Cup",2,2\n',
    "Line 4: a quote": PLAIN + 'A,"Peg,1,1\nB,Pipe 12",2,2\n',
    "Line 2: the SKU has 256 characters": HEADER + "x" * 256 + ",Peg,1,1\n",
    "the name has 16001 characters": HEADER + "A," + "x" * 16_001 + ",1,1\n",
    "the name contains a NUL": HEADER + "A,P\0g,1,1\n",
    "rounded the SKU to 4.00638E+12": HEADER + "4.00638E+12,Peg,1,1\n",
    "'1000000000' is too large": HEADER + "A,Peg,1000000000,1\n",
    "'0.1234567' has over 6 decimals": HEADER + "A,Peg,0.1234567,1\n",
    "'2.5' must be a whole number": HEADER + "A,Peg,1,2.5\n",
    "'2147483648' must be a whole number, up to": HEADER + "A,Peg,1,2147483648\n",
    "the stock '1.000' is ambiguous": HEADER + "A,Peg,1,1.000\n",
    "Line 6: the stock 'few'": "List\n\n" + HEADER + 'A,"Two\nlines",1,1\nB,Cup,1,few\n',
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_the_cause(path, message):
    path.write_text(REFUSED[message], encoding="utf-8")
    with pytest.raises(Unreadable) as caught:
        count_products(path)
    assert message in str(caught.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(read, encoding):
    with pytest.raises(Unreadable, match=f"Set the encoding.* {encoding} for"):
        read(PLAIN, saved_as=encoding)
    assert read(PLAIN, saved_as=encoding, encoding=encoding) == PRODUCTS


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16"])
def test_a_wrong_encoding_that_still_decodes(read, saved_as):
    with pytest.raises(Unreadable, match=f"Set the encoding.* {saved_as} for"):
        read(PLAIN, saved_as=saved_as, encoding="cp1252")


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "latin-1"])
def test_utf_8_is_never_read_as_another_encoding(read, encoding):
    ascii_rows = HEADER + "A,Peg,1,1\n" * 2000
    with pytest.raises(Unreadable, match=f"is UTF-8 text, not {encoding}"):
        read(ascii_rows + "B,Café,1,1\n", encoding=encoding)
    assert len(read(ascii_rows, encoding=encoding)) == 2000


def test_cp1252_that_looks_like_utf_8_in_one_place(read):
    rows = read("sku,name\nA,CAFÉ®\nB,Thé\n", saved_as="cp1252", encoding="cp1252")
    assert [row["name"] for row in rows] == ["CAFÉ®", "Thé"]


def test_plain_utf_8_allows_a_bom(read):
    assert read(PLAIN, saved_as="utf-8-sig", encoding="utf-8") == PRODUCTS


@pytest.mark.parametrize("encoding", ["excel", "hex", ""])
def test_an_unknown_encoding(read, encoding):
    with pytest.raises(Unreadable, match=f"no text encoding '{encoding}'"):
        read(PLAIN, encoding=encoding)


def test_what_is_not_a_csv_file(path):
    with pytest.raises(Unreadable, match=r"products\.csv: No such file"):
        count_products(path)
    with pytest.raises(Unreadable, match="is a folder"):
        count_products(path.parent)
    path.touch()
    with pytest.raises(Unreadable, match="is empty"):
        count_products(path)
    with zipfile.ZipFile(path, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(Unreadable, match=r"\.xlsx.*Save it as CSV"):
        count_products(path)


def test_memory_does_not_grow_with_the_file(path):
    generate.write_catalogue(path, 20_000)
    tracemalloc.start()
    try:
        assert count_products(path) == 20_000
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_a_generated_catalogue_is_repeatable_and_readable(path, tmp_path):
    generate.write_catalogue(path, 500)
    subprocess.run([sys.executable, generate.__file__, tmp_path / "again.csv", "500"], check=True)
    assert path.read_bytes() == (tmp_path / "again.csv").read_bytes()
    _, *written = csv.reader(path.read_text(encoding="utf-8").splitlines())
    rows = read_products(path)
    assert [[str(value) for value in row.values()] for row in rows] == written
    assert len({row["sku"] for row in rows}) == 500
