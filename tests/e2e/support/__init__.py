"""What the end-to-end tests, the benchmarks and the soak share. Fixtures are in the `conftest.py` files."""
