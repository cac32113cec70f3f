"""A shop with the popular auth apps. DATABASE is a SQLite file's path or a PostgreSQL URL."""

import os
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE"])
if url.scheme == "postgres":
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username}
    database |= {"PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port}
else:
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.path, "OPTIONS": {}}
    database["OPTIONS"]["init_command"] = "PRAGMA synchronous = OFF"

DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
SECRET_KEY = "only for tests"
SITE_ID = 1
TIME_ZONE = "Europe/Paris"
INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.sites",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.usersessions",
    "django_otp",
    "django_otp.plugins.otp_email",
    "django_otp.plugins.otp_hotp",
    "django_otp.plugins.otp_static",
    "django_otp.plugins.otp_totp",
    "oauth2_provider",
    "rest_framework.authtoken",
    "social_django",
    "shop",
]
MIDDLEWARE = ["allauth.account.middleware.AccountMiddleware"]
