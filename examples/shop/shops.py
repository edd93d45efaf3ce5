"""What Shopify, Magento and Etsy mean by a row that is not simply one product."""

import unicodedata

from headers import key


class Layout:
    """Follows one file's rows in order. The header tells which shop system wrote them."""

    def __init__(self, header: list[str]) -> None:
        index = {key(cell): index for index, cell in enumerate(header)}
        self.handle_column = index.get("handle", index.get("urlhandle"))
        self.view_column = index.get("storeviewcode")
        self.etsy = "currencycode" in index or any("variation1" in name for name in index)
        self.handle = self.title = self.main_sku = None

    def extra_columns(self) -> list[int]:
        """The columns that are read here."""
        return [index for index in (self.handle_column, self.view_column) if index is not None]

    def fill_in_title(self, cells: list[str], row: dict) -> None:
        """Shopify gives the title only on the first of a handle's rows, which may have no SKU."""
        if self.handle_column is None or "name" not in row:
            return
        handle = unicodedata.normalize("NFKC", cells[self.handle_column]).strip().casefold()
        if row["name"]:
            self.handle, self.title = handle, row["name"]
        elif handle == self.handle:
            row["name"] = self.title
        elif handle and row["sku"]:
            raise ValueError(
                f"the handle {handle[:40]!r} has no title here or just above. "
                "Fill the title in, or move the row under the one that has it."
            )

    def is_store_view(self, cells: list[str], sku: str) -> bool:
        """Under a product's row, Magento writes a mostly blank one for each store view."""
        if self.view_column is None:
            return False
        if (view := cells[self.view_column].strip()) in ("", "admin"):
            self.main_sku = sku
            return False
        if sku != self.main_sku:
            raise ValueError(
                f"the row is for the store view {view[:40]!r}, and is not under its product's main "
                "row. Move it there, or empty its store_view_code to import it as the product."
            )
        return True

    def require_one_sku(self, sku: str) -> None:
        """Etsy lists the SKUs of all variations in one cell, beside one price and one quantity."""
        if self.etsy and "," in sku:
            raise ValueError(
                f"{sku[:40]!r} is several SKUs, and the file does not give the price and stock of "
                "each. Give each SKU a row of its own."
            )
