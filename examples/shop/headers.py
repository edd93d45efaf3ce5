"""Which column of a file holds which field."""

import re

CURRENCY = r"(?:(?:US|CA|AU|NZ|[ACR])?\$|[€£¥₹₩₺₽₪]|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|zł|Kč|kr)"

# Whole names only: "Wholesale price" is not the price, nor "Supplier reference" the SKU. A field's
# later groups count only if the file has no column of an earlier one. A bare "Description" and
# "In stock?" are left out, since shop systems use them for a long text and for yes or no.
SPELLINGS = {
    "sku": [
        "sku, variant sku",
        "product sku, item sku, sku code, seller sku, meta sku",
        "reference",
        "product reference",
        "product code, item code, stock code, item number, item no, article number, article no, "
        "product number, part number, part no",
    ],
    "name": [
        "name, title, product name",
        "item name, product title, item title, post title, display name",
        "item description",
    ],
    "price": [
        "price, regular price, variant price, price tax excl, price tax excluded, "
        "price tax excluded or price tax included",
        "unit price, price each, price per unit, item price, product price, selling price, "
        "sales price, retail price, base price, default price, meta regular price",
        "list price, price tax incl, price tax included",
    ],
    "stock": [
        "stock, qty, quantity, variant inventory qty, inventory quantity",
        "stock quantity, stock qty, stock level, stock count, current stock, current stock level, "
        "inventory, inventory qty, inventory level, on hand, on hand current, qty on hand, "
        "quantity on hand, stock on hand, on hand qty, on hand quantity, units in stock, "
        "quantity in stock, qty in stock, meta stock",
        "available quantity, available qty, available stock, quantity available, qty available",
    ],
}


def key(header: str) -> str:
    """The same for "Unit price (EUR)", "unit_price" and "UnitPrice"."""
    return re.sub(rf"\({CURRENCY}\)|[\W_]", "", header, flags=re.IGNORECASE).casefold()


KNOWN = {
    key(spelling): (field, rank)
    for field, groups in SPELLINGS.items()
    for rank, group in enumerate(groups)
    for spelling in group.split(",")
}


def candidates(header: list[str], chosen: dict[str, str]) -> dict[str, list[int]]:
    """By field, the columns that fit it best. `chosen` names the headers of some fields."""
    ranked: dict[str, dict[int, list[int]]] = {}
    for index, cell in enumerate(header):
        fits = [
            # The very text goes first: "Price (EUR)" and "Price (USD)" have one key.
            (field, int(cell.strip() != name.strip()))
            for field, name in chosen.items()
            if key(cell) == key(name) and cell.strip()
        ]
        if not fits and (known := KNOWN.get(key(cell))) and known[0] not in chosen:
            fits = [known]
        for field, rank in fits:
            ranked.setdefault(field, {}).setdefault(rank, []).append(index)
    best = {field: ranks[min(ranks)] for field, ranks in ranked.items()}
    return dict(sorted(best.items(), key=lambda item: item[1]))
