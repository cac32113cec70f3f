"""python app.py seed | orders FILTER | totals. Each prints JSON."""

import json
import os
import sys

import django
from django.core.management import call_command
from django.db.models import Sum

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
django.setup()

from credentials import store_credentials  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from shop.models import Order, Product  # noqa: E402


def seed():
    """Migrates and fills the database. Returns each secret in it, by its place."""
    call_command("migrate", verbosity=0)
    # The shop has no migrations of its own, and refers to a table that one of those makes.
    call_command("migrate", run_syncdb=True, verbosity=0)
    ada = User.objects.create_user("ada", "ada@example.com", "correct horse")
    secrets = store_credentials(ada) | {"a supplier's key": "supplier-5f0c1d2e3a4b"}
    supplier = {"name": "Kew", "login": {"api_key": secrets["a supplier's key"]}}
    tea = Product.objects.create(name="Thé vert", price="12.50", supplier=supplier)
    rum = Product.objects.create(name="Rum", price="0.10")
    for product, time in [(tea, "08:00:00"), (rum, "12:00:00"), (rum, "12:00:00.250000"), (rum, "16:00:00")]:
        Order.objects.create(buyer=ada, product=product, total=product.price, placed_at=f"2026-12-01T{time}Z")
    return secrets


def orders(lookups):
    return list(Order.objects.filter(**json.loads(lookups)).order_by("placed_at").values())


def totals():
    return dict(Product.objects.filter(order__isnull=False).values_list("name").annotate(Sum("order__total")))


command, *arguments = sys.argv[1:]
print(json.dumps({"seed": seed, "orders": orders, "totals": totals}[command](*arguments), default=str))
