//! The part of signing in that goes through a browser.

use std::collections::HashMap;

use oauth2::{AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use serde::{Deserialize, Serialize};
use toolyard_sandbox::Outbound;
use url::Url;

use super::tokens::{Issued, token_client};
use super::web::{Courier, secure_url};
use super::{ClientProof, Discovery, Error, Issuer, Registration, Tokens};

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
        // The browser must not be sent where the host itself may not go, nor for a code that the host could not use.
        for url in [endpoint.clone(), secure_url(&issuer.token_endpoint)?] {
            outbound
                .check(&url)
                .map_err(|denial| Error::Denied(url.into(), denial))?;
        }
        let methods = issuer.code_challenge_methods_supported.as_ref();
        if methods.is_some_and(|methods| methods.iter().all(|method| method != "S256")) {
            return Err(Error::Invalid("the issuer does not have PKCE with S256".into()));
        }
        let asked = issuer.scopes_to_ask(&scopes);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let wants_offline = has_offline(&asked);
        let (mut url, state) = client
            .to_client(issuer, &ClientProof::default())
            .set_auth_uri(AuthUrl::from_url(endpoint))
            .set_redirect_uri(RedirectUrl::from_url(redirect.clone()))
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(asked.into_iter().map(Scope::new))
            .add_extra_param("resource", &discovery.resource)
            .url();
        // An OpenID issuer ignores that scope unless it is told to ask for consent.
        if wants_offline {
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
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

    /// The `state` in a query that is an issuer's answer.
    pub fn state_in(query: &str) -> Option<String> {
        let mut fields = fields_of(query);
        let is_an_answer = fields.contains_key("code") || fields.contains_key("error");
        fields.remove("state").filter(|_| is_an_answer)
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

fn has_offline(scopes: &[String]) -> bool {
    scopes.iter().any(|scope| scope == OFFLINE)
}

impl Issuer {
    /// These scopes, and the one that this issuer needs in order to give a refresh token.
    pub fn scopes_to_ask(&self, scopes: &[String]) -> Vec<String> {
        let mut asked = scopes.to_vec();
        // With no scope named the issuer gives its defaults, and naming only this one would lose them.
        if !asked.is_empty() && !has_offline(&asked) && self.scopes_supported.as_deref().is_some_and(has_offline) {
            asked.push(OFFLINE.into());
        }
        asked
    }
}

fn fields_of(query: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}
