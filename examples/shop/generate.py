"""Writes a made-up catalogue to import: python examples/shop/generate.py PATH ROWS"""

import argparse
import csv
from pathlib import Path

COLOURS = ["amber", "black", "crème", "green", "indigo", "red", "white"]
THINGS = ["Apron", "Bowl", "Candle", "Kettle", "Lamp", "Mug", "Notebook", "Rug", "Vase"]


def write_catalogue(path: str | Path, rows: int) -> None:
    """Write `rows` products with distinct SKUs. The same number always gives the same file."""
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["SKU", "Name", "Regular price", "Stock"])
        for n in range(1, rows + 1):
            name = f"{THINGS[n % len(THINGS)]} {n}, {COLOURS[n % len(COLOURS)]}"
            cents = 99 + n * 7919 % 25_000
            writer.writerow([f"SKU-{n:07}", name, f"{cents // 100}.{cents % 100:02}", n * 31 % 500])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a made-up product catalogue as CSV.")
    parser.add_argument("path", type=Path, help="the file to write")
    parser.add_argument("rows", type=int, help="how many products")
    arguments = parser.parse_args()
    if arguments.rows < 0:
        parser.error("rows cannot be negative")
    try:
        write_catalogue(arguments.path, arguments.rows)
    except OSError as error:
        parser.error(f"cannot write {arguments.path}: {error.strerror}")
