use toolyard_protocol::json::excerpt;
use toolyard_sandbox::Failure;
use url::Url;

/// Why a step of signing in failed. No message holds a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host refused to send a request to this address.
    #[error("{1}")]
    Denied(Box<Url>, Failure),
    /// The server or its issuer is away for now.
    #[error("{place} is unavailable: {cause}")]
    Unavailable {
        /// Its origin.
        place: String,
        /// What happened.
        cause: String,
    },
    /// The server has none of the documents that say how to sign in.
    #[error("the server does not say how to sign in to it")]
    NotOffered,
    /// The issuer said no.
    #[error("the issuer refused: {0}")]
    Refused(String),
    /// The issuer does not know the client, or does not take its proof.
    #[error("the issuer refused: {0}")]
    UnknownClient(String),
    /// What the server or its issuer sent is against the rules.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(super) fn refused(code: &str, description: Option<&str>) -> Self {
        let code = excerpt(code, 100);
        let words = match description {
            Some(description) => format!("{code} ({})", excerpt(description, 300)),
            None => code.into(),
        };
        match code {
            "invalid_client" | "unauthorized_client" => Self::UnknownClient(words),
            "server_error" | "temporarily_unavailable" => Self::Unavailable {
                place: "the issuer".into(),
                cause: words,
            },
            _ => Self::Refused(words),
        }
    }
}
