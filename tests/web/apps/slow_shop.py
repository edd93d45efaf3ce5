"""The shop's app, with an import that never gets past its check."""

import time

import catalogue
from app import app  # noqa: F401


def survey(path, encoding, columns, check):
    while True:
        time.sleep(0.1)
        check()


catalogue.survey = survey
