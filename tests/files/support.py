"""What the tests of result files share."""


def content(run, name):
    with run.open(name) as file:
        return file.read()
