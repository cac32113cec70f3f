//! Whom a request to a server is made for.

use std::sync::Arc;

use tokio::sync::broadcast;
use toolyard_protocol::abilities::Abilities;
use toolyard_sandbox::Outbound;
use toolyard_store::Store;
use url::Url;

use super::Unasked;
use crate::caller::Caller;
use crate::config::SignInConfig;
use crate::keys::sign_in_owner;
use crate::name::PluginName;
use crate::token::short_digest;

/// A caller, together with their client.
#[derive(Clone)]
pub(crate) struct Party {
    pub caller: Arc<Caller>,
    pub abilities: Abilities,
    /// Reaches the client between its requests, if anything does.
    pub unasked: Option<broadcast::Sender<Unasked>>,
}

/// What it takes to sign in to one remote server.
pub(crate) struct SignInSettings {
    pub plugin: PluginName,
    pub url: Url,
    pub config: SignInConfig,
    pub client_secret: Option<String>,
    pub store: Arc<dyn Store>,
    /// It has the plugin's grants and none of its secrets, since it also reaches the issuer.
    pub outbound: Outbound,
}

/// Whose sign-in to a remote server is used.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Owner {
    Operator,
    User(Arc<str>),
}

impl Owner {
    /// An anonymous caller has none. The operator is known by their credential, which no user's id can imitate.
    pub fn of(caller: &Caller, config: &SignInConfig) -> Option<Self> {
        let user = caller.user.clone()?;
        if caller.is_local() || !config.is_for_each_user() {
            Some(Self::Operator)
        } else {
            Some(Self::User(user))
        }
    }

    /// Its name in the store.
    pub fn key(&self) -> String {
        match self {
            Self::Operator => "operator".into(),
            Self::User(user) => sign_in_owner(user),
        }
    }

    /// Names it in a link, without showing who it is.
    pub fn tag(&self) -> String {
        short_digest(self.key(), 32)
    }
}
