import uuid

from django.conf import settings
from django.db import models


class Product(models.Model):
    name = models.CharField(max_length=12)
    price = models.DecimalField(max_digits=6, decimal_places=2)
    supplier = models.JSONField(null=True)


class Order(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    buyer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    product = models.ForeignKey(Product, models.PROTECT)
    total = models.DecimalField(max_digits=8, decimal_places=2)
    is_gift = models.BooleanField(default=False)
    placed_at = models.DateTimeField()
    shipped_at = models.DateTimeField(null=True)
    deliver_on = models.DateField(null=True)
    deliver_at = models.TimeField(null=True)
    notes = models.JSONField(null=True)
