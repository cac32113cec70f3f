//! Who the host is to an issuer.

use oauth2::basic::BasicClient;
use oauth2::{AuthType, ClientId, ClientSecret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_sandbox::Outbound;
use url::Url;

use super::web::{request, secure_url, send};
use super::{Error, Issuer};

const IN_HEADER: &str = "client_secret_basic";
const IN_BODY: &str = "client_secret_post";

/// What the operator has given the host to prove that it is their client. It is never stored with the tokens.
#[derive(Clone, Default)]
pub struct ClientProof {
    /// The client's secret.
    pub secret: Option<String>,
}

/// A client of one issuer.
#[derive(Clone, Deserialize, Serialize)]
pub struct Registration {
    /// Its id.
    pub client_id: String,
    /// The secret that the issuer gave it when it registered.
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Registration {
    /// A client that the issuer knows already, or that goes by the URL of its document.
    pub fn given(client_id: &str) -> Self {
        Self {
            client_id: client_id.into(),
            client_secret: None,
            token_endpoint_auth_method: None,
        }
    }

    /// What the host says of itself, to register and in its client's document.
    pub fn describe(redirect: &Url) -> Value {
        let is_on_loopback = redirect
            .host_str()
            .is_some_and(toolyard_net::loopback::is_loopback_name);
        json!({
            "client_name": "Toolyard",
            "application_type": if is_on_loopback { "native" } else { "web" },
            "redirect_uris": [redirect.as_str()],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        })
    }

    /// Registers a new client that will ask for these scopes. Gives `None` if the issuer takes no registrations.
    pub async fn register(
        outbound: &Outbound,
        issuer: &Issuer,
        redirect: &Url,
        scopes: &[String],
    ) -> Result<Option<Self>, Error> {
        let Some(endpoint) = &issuer.registration_endpoint else {
            return Ok(None);
        };
        let method = ["none", IN_HEADER, IN_BODY]
            .into_iter()
            .find(|method| issuer.takes(method))
            .unwrap_or("none");
        let mut description = Self::describe(redirect);
        description["token_endpoint_auth_method"] = method.into();
        // Some issuers allow a client only the scopes that it registers, and others refuse a server's scopes here.
        if !scopes.is_empty() {
            let mut with_scopes = description.clone();
            with_scopes["scope"] = scopes.join(" ").into();
            match Self::submit(outbound, endpoint, &with_scopes).await {
                Err(Error::Refused(_)) => {}
                outcome => return outcome.map(Some),
            }
        }
        Self::submit(outbound, endpoint, &description).await.map(Some)
    }

    /// Sends a registration, by RFC 7591.
    async fn submit(outbound: &Outbound, endpoint: &str, description: &Value) -> Result<Self, Error> {
        let body = description.to_string().into();
        let response = send(
            outbound,
            request("POST", &secure_url(endpoint)?, "application/json", body)?,
        )
        .await?;
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        match Self::deserialize(&answer) {
            Ok(client) if response.status().is_success() => Ok(client),
            _ => {
                let status = format!("{} to registering a client", response.status());
                let code = answer["error"].as_str().unwrap_or(&status);
                Err(Error::refused(code, answer["error_description"].as_str()))
            }
        }
    }

    pub(super) fn to_client(&self, issuer: &Issuer, proof: &ClientProof) -> BasicClient {
        let client = BasicClient::new(ClientId::new(self.client_id.clone()));
        let method = self.token_endpoint_auth_method.as_deref();
        let secret = self.client_secret.as_ref().or(proof.secret.as_ref());
        let Some(secret) = secret.filter(|_| method != Some("none")) else {
            return client;
        };
        let is_in_body = method.map_or(issuer.takes(IN_BODY) && !issuer.takes(IN_HEADER), |method| {
            method == IN_BODY
        });
        let place = if is_in_body {
            AuthType::RequestBody
        } else {
            AuthType::BasicAuth
        };
        client
            .set_client_secret(ClientSecret::new(secret.clone()))
            .set_auth_type(place)
    }
}

impl Issuer {
    fn takes(&self, method: &str) -> bool {
        let mut methods = self.token_endpoint_auth_methods_supported.iter().flatten();
        methods.any(|supported| supported == method)
    }
}
