"""componentize-py looks for an interface's resources in the module of that name."""


class Counter:
    def next(self):
        return 1
