"""A component for componentize-py alone, which knows nothing of Toolyard."""

from pathlib import Path

from componentize_py_types import Err
from wit_world.exports import shapes
from wit_world.imports import store


class Shapes:
    def mirror(self, sample):
        return sample

    def describe(self, sample):
        return repr({name: value for name, value in vars(sample).items() if value is not None})

    def move_point(self, start, by_x, by_y):
        if by_x == 0:
            raise Err(shapes.Figure_Circle(0.5))
        return shapes.Point(start.x + by_x, start.y + (by_y or 0), start.label)

    def peek(self, counter):
        return counter.next()

    def version(self):
        return "shapes"


class Files:
    def read(self, path):
        try:
            return Path(path).read_text()
        except OSError as error:
            raise Err(str(error)) from None

    def write(self, path, text):
        try:
            Path(path).write_text(text)
        except OSError as error:
            raise Err(str(error)) from None

    def version(self):
        return "files"


class WitWorld:
    def add(self, a, b):
        return a + b

    def setting(self, key):
        return store.get(key)

    def settings(self):
        return store.get_all()

    def refuse(self):
        raise Err(None)

    def spin(self):
        while True:
            pass

    def hoard(self):
        bytearray(1 << 30)

    def crash(self):
        raise ValueError("boom")
