//! The part of signing in that goes through a browser.

use std::collections::HashMap;

use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use serde::{Deserialize, Serialize};
use toolyard_sandbox::Outbound;
use url::Url;

use super::tokens::{Issued, token_client};
use super::web::{Courier, secure_url};
use super::{ClientProof, Discovery, Error, Registration, Tokens};

/// Some issuers give a refresh token only for this scope.
const OFFLINE: &str = "offline_access";

/// A sign-in whose browser has not come back yet.
#[derive(Deserialize, Serialize)]
pub struct Pending {
    /// What the browser must bring back.
    pub state: String,
    verifier: String,
    redirect: Url,
    discovery: Discovery,
    client: Registration,
    scopes: Vec<String>,
}

impl Pending {
    /// Starts a sign-in, and gives the address to send the browser to.
    pub fn begin(
        outbound: &Outbound,
        discovery: Discovery,
        client: Registration,
        redirect: Url,
        scopes: Vec<String>,
    ) -> Result<(Self, Url), Error> {
        let issuer = &discovery.issuer;
        let endpoint = issuer.authorization_endpoint.as_deref();
        let endpoint = secure_url(endpoint.ok_or(Error::Invalid("the issuer signs in no people".into()))?)?;
        // The person's browser must not be sent where the host itself may not go.
        outbound.check(&endpoint).map_err(Error::Denied)?;
        let methods = issuer.code_challenge_methods_supported.as_ref();
        if methods.is_some_and(|methods| methods.iter().all(|method| method != "S256")) {
            return Err(Error::Invalid("the issuer does not have PKCE with S256".into()));
        }
        let mut asked = scopes.clone();
        let has_offline = |scopes: &[String]| scopes.iter().any(|scope| scope == OFFLINE);
        // With no scope named the issuer gives its defaults, and naming only this one would lose them.
        if !asked.is_empty() && !has_offline(&asked) && issuer.scopes_supported.as_deref().is_some_and(has_offline) {
            asked.push(OFFLINE.into());
        }
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = client
            .to_client(issuer, &ClientProof::default())
            .set_auth_uri(AuthUrl::from_url(endpoint))
            .set_redirect_uri(RedirectUrl::from_url(redirect.clone()))
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(asked.into_iter().map(Scope::new))
            .add_extra_param("resource", &discovery.resource)
            .url();
        let pending = Self {
            state: state.into_secret(),
            verifier: verifier.into_secret(),
            redirect,
            discovery,
            client,
            scopes,
        };
        Ok((pending, url))
    }

    /// The `state` in the query that a browser has come back with.
    pub fn state_in(query: &str) -> Option<String> {
        fields_of(query).remove("state")
    }

    /// Trades the code in that query for tokens.
    pub async fn finish(self, outbound: &Outbound, proof: &ClientProof, query: &str) -> Result<Tokens, Error> {
        let mut fields = fields_of(query);
        if fields.get("state") != Some(&self.state) {
            return Err(Error::Invalid("that answer belongs to another sign-in".into()));
        }
        let issuer = &self.discovery.issuer;
        let is_from_the_issuer = match fields.get("iss") {
            Some(name) => *name == issuer.issuer,
            None => issuer.authorization_response_iss_parameter_supported != Some(true),
        };
        if !is_from_the_issuer {
            return Err(Error::Invalid(
                "that answer does not name the issuer that was asked".into(),
            ));
        }
        if let Some(code) = fields.get("error") {
            return Err(Error::refused(
                code,
                fields.get("error_description").map(String::as_str),
            ));
        }
        let code = fields
            .remove("code")
            .ok_or(Error::Invalid("that answer has no code".into()))?;
        let client = token_client(&self.client, issuer, proof)?.set_redirect_uri(RedirectUrl::from_url(self.redirect));
        let answer = client
            .exchange_code(AuthorizationCode::new(code))
            .set_pkce_verifier(PkceCodeVerifier::new(self.verifier))
            .add_extra_param("resource", &self.discovery.resource)
            .request_async(&Courier::to(outbound, &issuer.token_endpoint)?)
            .await;
        Ok(Tokens::new(
            Issued::read(answer)?,
            self.discovery,
            self.client,
            self.scopes,
        ))
    }
}

fn fields_of(query: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}
