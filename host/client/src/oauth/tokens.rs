//! Tokens: getting them without a person, renewing them, and giving them back.

use http::HeaderValue;
use jiff::Timestamp;
use oauth2::basic::{BasicClient, BasicRequestTokenError, BasicTokenResponse};
use oauth2::{
    AccessToken, EndpointNotSet, EndpointSet, RefreshToken, RequestTokenError, RevocationUrl, Scope,
    StandardRevocableToken, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_sandbox::Outbound;

use super::web::{Courier, secure_url};
use super::{ClientProof, Discovery, Error, Issuer, Registration};

/// A token is renewed this long before it expires, or at half of a shorter life.
const MARGIN_SECONDS: i64 = 60;

type TokenClient = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

pub(super) fn token_client(client: &Registration, issuer: &Issuer, proof: &ClientProof) -> Result<TokenClient, Error> {
    let endpoint = TokenUrl::from_url(secure_url(&issuer.token_endpoint)?);
    Ok(client.to_client(issuer, proof).set_token_uri(endpoint))
}

/// What a token endpoint has given.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Issued {
    access: String,
    refresh: Option<String>,
    /// The second from which it should be renewed.
    due: Option<i64>,
}

impl Issued {
    pub fn read(answer: Result<BasicTokenResponse, BasicRequestTokenError<Error>>) -> Result<Self, Error> {
        let answer: Value = match answer {
            Ok(answer) => json!(answer),
            Err(RequestTokenError::Request(error)) => return Err(error),
            Err(RequestTokenError::ServerResponse(refusal)) => json!(refusal),
            // Some issuers write a number as a string, leave out `token_type`, or refuse with the status 200.
            Err(RequestTokenError::Parse(_, body)) => serde_json::from_slice(&body).unwrap_or_default(),
            Err(RequestTokenError::Other(_)) => Value::Null,
        };
        if let Some(code) = answer["error"].as_str() {
            return Err(Error::refused(code, answer["error_description"].as_str()));
        }
        let text = |key| answer[key].as_str().filter(|text| !text.is_empty());
        let access = text("access_token").filter(|token| HeaderValue::try_from(*token).is_ok());
        let life = answer["expires_in"]
            .as_i64()
            .or_else(|| text("expires_in")?.parse().ok());
        let due = life.filter(|life| *life > 0).map(|life| {
            let usable = life - MARGIN_SECONDS.min(life / 2);
            Timestamp::now().as_second().saturating_add(usable)
        });
        Ok(Self {
            access: access
                .ok_or(Error::Invalid("the issuer's answer holds no token".into()))?
                .into(),
            refresh: text("refresh_token").map(Into::into),
            due,
        })
    }
}

/// One person's tokens for one server, with what it takes to renew them.
#[derive(Clone, Deserialize, Serialize)]
pub struct Tokens {
    issued: Issued,
    discovery: Discovery,
    client: Registration,
    /// The scopes that were asked for.
    pub scopes: Vec<String>,
}

impl Tokens {
    pub(super) fn new(issued: Issued, discovery: Discovery, client: Registration, scopes: Vec<String>) -> Self {
        Self {
            issued,
            discovery,
            client,
            scopes,
        }
    }

    /// Gets a token for the client itself, with no person.
    pub async fn of_client(
        outbound: &Outbound,
        discovery: Discovery,
        client: Registration,
        proof: &ClientProof,
        scopes: Vec<String>,
    ) -> Result<Self, Error> {
        let answer = token_client(&client, &discovery.issuer, proof)?
            .exchange_client_credentials()
            .add_scopes(scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &discovery.resource)
            .request_async(&Courier::to(outbound, &discovery.issuer.token_endpoint)?)
            .await;
        Ok(Self::new(Issued::read(answer)?, discovery, client, scopes))
    }

    /// The `Authorization` header.
    pub fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.issued.access)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    /// Whether the access token has expired, or soon will.
    pub fn is_due(&self) -> bool {
        self.issued.due.is_some_and(|due| due <= Timestamp::now().as_second())
    }

    /// Whether there is a refresh token.
    pub fn can_refresh(&self) -> bool {
        self.issued.refresh.is_some()
    }

    /// Trades the refresh token for new tokens.
    pub async fn refreshed(&self, outbound: &Outbound, proof: &ClientProof) -> Result<Self, Error> {
        let refresh = RefreshToken::new(self.issued.refresh.clone().unwrap_or_default());
        let answer = token_client(&self.client, &self.discovery.issuer, proof)?
            .exchange_refresh_token(&refresh)
            .add_extra_param("resource", &self.discovery.resource)
            .request_async(&Courier::to(outbound, &self.discovery.issuer.token_endpoint)?)
            .await;
        let mut issued = Issued::read(answer)?;
        // An issuer that gives no new refresh token lets the old one be used again.
        issued.refresh.get_or_insert(refresh.into_secret());
        Ok(Self { issued, ..self.clone() })
    }

    /// Asks the issuer to revoke them, if it can.
    pub async fn revoke(self, outbound: &Outbound, proof: &ClientProof) -> Result<(), Error> {
        let issuer = &self.discovery.issuer;
        let Some(endpoint) = &issuer.revocation_endpoint else {
            return Ok(());
        };
        let courier = Courier::to(outbound, endpoint)?;
        let token = match self.issued.refresh {
            Some(refresh) => StandardRevocableToken::RefreshToken(RefreshToken::new(refresh)),
            None => StandardRevocableToken::AccessToken(AccessToken::new(self.issued.access)),
        };
        // The library takes only HTTPS here, and an issuer on loopback may have plain HTTP.
        let mut as_https = secure_url(endpoint)?;
        _ = as_https.set_scheme("https");
        let client = self.client.to_client(issuer, proof);
        let client = client.set_revocation_url(RevocationUrl::from_url(as_https));
        let revocation = client
            .revoke_token(token)
            .map_err(|error| Error::Invalid(error.to_string()))?;
        match revocation.request_async(&courier).await {
            Ok(()) => Ok(()),
            Err(RequestTokenError::Request(error)) => Err(error),
            Err(_) => Err(Error::Refused("it would not revoke the tokens".into())),
        }
    }
}
