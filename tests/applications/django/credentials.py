"""Stores a credential of each kind, through the models of the app that it belongs to."""

import secrets
from datetime import timedelta

from allauth.account.models import EmailAddress, EmailConfirmation
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialToken
from allauth.usersessions.models import UserSession
from django.contrib.auth.models import Group, Permission
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone
from django_otp.plugins.otp_email.models import EmailDevice
from django_otp.plugins.otp_hotp.models import HOTPDevice
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice
from oauth2_provider import models as oauth
from rest_framework.authtoken.models import Token
from social_django import models as social


def new():
    return secrets.token_hex(12)


def store_credentials(user):
    """Returns them as they are stored, by their place."""
    return {
        f"{app.__name__}: {place}": secret
        for app in [django_auth, django_otp, allauth, social_auth, oauth_toolkit]
        for place, secret in app(user)
    }


def django_auth(user):
    user.groups.add(Group.objects.create(name="buyers"))
    user.user_permissions.add(Permission.objects.get(codename="view_order"))
    session = SessionStore()
    session["user"] = user.pk
    session.create()
    yield "password", user.password
    yield "session", session.session_key
    yield "REST token", Token.objects.create(user=user).key


def django_otp(user):
    yield "TOTP seed", TOTPDevice.objects.create(user=user, name="phone").key
    yield "HOTP seed", HOTPDevice.objects.create(user=user, name="fob").key
    paper = StaticDevice.objects.create(user=user, name="paper")
    yield "backup code", paper.token_set.create(token=StaticToken.random_token()).token
    mailbox = EmailDevice.objects.create(user=user, name="mail")
    mailbox.generate_token(length=16)
    yield "mailed code", mailbox.token


def allauth(user):
    address = EmailAddress.objects.create(user=user, email=user.email)
    yield "confirmation", EmailConfirmation.create(address).key
    yield "TOTP seed", TOTP.activate(user, generate_totp_secret()).instance.data["secret"]
    yield "recovery seed", RecoveryCodes.activate(user).instance.data["seed"]
    yield "session", UserSession.objects.create(user=user, ip="192.0.2.1", session_key=new()).session_key
    app = SocialApp.objects.create(
        provider="apple", name="Apple", client_id="shop", secret=new(), key=new(), settings={"certificate_key": new()}
    )
    yield "client secret", app.secret
    yield "client key", app.key
    yield "signing key", app.settings["certificate_key"]
    account = SocialAccount.objects.create(user=user, provider="apple", uid="1", extra_data={"id_token": new()})
    yield "ID token", account.extra_data["id_token"]
    token = SocialToken.objects.create(app=app, account=account, token=new(), token_secret=new())
    yield "access token", token.token
    yield "refresh token", token.token_secret


def social_auth(user):
    tokens = {"access_token": new(), "refresh_token": new()}
    social.UserSocialAuth.objects.create(user=user, provider="google-oauth2", uid="1", extra_data=tokens)
    yield from tokens.items()
    yield "mailed code", social.Code.make_code(user.email).code
    association = social.Association.objects.create(server_url="x", handle="h", secret=new(), issued=1, lifetime=1)
    yield "association", association.secret
    yield "nonce", social.Nonce.objects.create(server_url="x", timestamp=1, salt=new()).salt
    partial = social.Partial.objects.create(token=new(), backend="x", data={"kwargs": {"access_token": new()}})
    yield "pipeline", partial.token
    yield "pipeline's token", partial.data["kwargs"]["access_token"]


def oauth_toolkit(user):
    later = timezone.now() + timedelta(hours=1)
    client = oauth.Application.objects.create(
        user=user, client_type="confidential", authorization_grant_type="password", hash_client_secret=False
    )
    yield "client secret", client.client_secret
    yield "grant", oauth.Grant.objects.create(user=user, application=client, code=new(), expires=later).code
    access = oauth.AccessToken.objects.create(user=user, application=client, token=new(), expires=later)
    yield "access token", access.token
    refresh = oauth.RefreshToken.objects.create(user=user, application=client, access_token=access, token=new())
    yield "refresh token", refresh.token
    device = oauth.DeviceGrant.objects.create(
        client_id=client.client_id, device_code=new(), user_code=new()[:8], expires=later
    )
    yield "device code", device.device_code
    yield "user code", device.user_code
