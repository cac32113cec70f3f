//! Giving each request its token, and renewing that once among all calls, processes and hosts.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderValue;
use toolyard_client::oauth::{self, Challenge, Tokens};
use toolyard_client::{Credentials, Refusal};
use toolyard_sandbox::Failure;

use super::SignIns;
use crate::error::Error;
use crate::lifecycle::uninterrupted;
use crate::servers::{Owner, SIGN_IN_REQUIRED, UNAVAILABLE};

/// The tokens of one owner. An anonymous caller has no owner.
struct OwnersTokens {
    sign_ins: Arc<SignIns>,
    owner: Option<Owner>,
}

/// Why a token is renewed.
enum Cause {
    Expiry,
    Refusal(Refusal),
}

impl SignIns {
    pub fn credentials_of(self: &Arc<Self>, owner: Option<Owner>) -> Arc<dyn Credentials> {
        Arc::new(OwnersTokens {
            sign_ins: self.clone(),
            owner,
        })
    }

    fn required(&self, owner: Option<&Owner>, lacks_scope: bool) -> Failure {
        let plugin = &self.settings.plugin;
        let need = if lacks_scope {
            "more rights than its sign-in gave"
        } else {
            "a sign-in"
        };
        let remedy = match owner {
            None => ", which an anonymous caller cannot have".into(),
            Some(Owner::Operator) if self.config().client_credentials => "; check `oauth` in its config".into(),
            Some(Owner::Operator) => format!("; run `toolyard login {plugin}` on the host"),
            Some(Owner::User(_)) => " of your own".into(),
        };
        Failure::own(SIGN_IN_REQUIRED, format!("{plugin} needs {need}{remedy}"))
    }

    /// The cause may name the host's files or its database, so it goes only to the log.
    fn unavailable(&self, error: &Error) -> Failure {
        let plugin = &*self.settings.plugin;
        tracing::warn!(server = plugin, "{plugin} could not get a token: {error}");
        let cause = match error {
            Error::SignIn(cause) => cause,
            _ => "the host's log says why",
        };
        Failure::new(
            UNAVAILABLE,
            format!("{plugin} is unavailable: it could not get a token ({cause})"),
        )
    }

    /// Gives the tokens to use in place of `stale`, if there are any.
    async fn renew(&self, owner: &Owner, stale: Option<HeaderValue>, cause: Cause) -> Result<Option<Tokens>, Error> {
        let _lock = self.lock().await?;
        let mut account = self.account(owner).await?;
        // Another call may have renewed them while this one waited.
        if account.tokens.is_some() && account.tokens.as_ref().and_then(Tokens::header) != stale {
            return Ok(account.tokens);
        }
        let noted = account.refusal.clone();
        let (lacks_scope, is_repeated) = match cause {
            Cause::Expiry => (false, false),
            Cause::Refusal(refusal) => {
                account.refusal = Some(Challenge::parse(&refusal.challenge));
                (refusal.lacks_scope, refusal.is_repeated)
            }
        };
        let mut has_lost_tokens = false;
        let renewed = match &account.tokens {
            _ if is_repeated => None,
            _ if self.config().client_credentials => {
                let challenge = account.refusal.clone().unwrap_or_default();
                Some(self.client_tokens(&account, &challenge).await?)
            }
            Some(tokens) if tokens.can_refresh() && !lacks_scope => {
                match tokens.refreshed(&self.settings.outbound, &self.proof()).await {
                    Ok(renewed) => Some(renewed),
                    // The operator can put their client's secret right, and the tokens are then good again.
                    Err(error @ oauth::Error::UnknownClient(_)) if self.config().client_id.is_some() => {
                        return Err(error.into());
                    }
                    Err(why @ (oauth::Error::Refused(_) | oauth::Error::UnknownClient(_))) => {
                        if matches!(why, oauth::Error::UnknownClient(_)) {
                            self.forget_registrations().await?;
                        }
                        let plugin = &*self.settings.plugin;
                        tracing::warn!(server = plugin, "a sign-in to {plugin} has ended: {why}");
                        has_lost_tokens = true;
                        None
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            _ => None,
        };
        if let Some(tokens) = &renewed {
            let mut fresh = self.account_with(tokens.clone());
            // A refreshed token has the same scopes, so those that were missed are still to be asked for.
            fresh.refusal = noted.filter(|_| !self.config().client_credentials);
            self.save(owner, &fresh).await?;
        } else if has_lost_tokens || account.refusal != noted {
            account.tokens.take_if(|_| has_lost_tokens);
            self.save(owner, &account).await?;
        }
        Ok(renewed)
    }
}

impl OwnersTokens {
    /// An issuer may take a refresh token only once, so its successor is stored even if the call is cancelled.
    async fn renewed(
        &self,
        owner: &Owner,
        stale: Option<HeaderValue>,
        cause: Cause,
    ) -> Result<Option<Tokens>, Failure> {
        let sign_ins = self.sign_ins.clone();
        let owner = owner.clone();
        let renewal = uninterrupted(async move { sign_ins.renew(&owner, stale, cause).await });
        renewal.await.map_err(|error| self.sign_ins.unavailable(&error))
    }
}

impl Credentials for OwnersTokens {
    /// The store is asked each time, so that a sign-in or a sign-out anywhere counts at once.
    fn header(&self) -> BoxFuture<'_, Result<Option<HeaderValue>, Failure>> {
        Box::pin(async {
            let Some(owner) = &self.owner else { return Ok(None) };
            let account = self.sign_ins.account(owner).await;
            let Some(tokens) = account.map_err(|error| self.sign_ins.unavailable(&error))?.tokens else {
                return Ok(None);
            };
            // If this fails, the token may be good for a little longer, and the server will say.
            if tokens.is_due()
                && tokens.can_refresh()
                && let Ok(renewed) = self.renewed(owner, tokens.header(), Cause::Expiry).await
            {
                return Ok(renewed.and_then(|renewed| renewed.header()));
            }
            Ok(tokens.header())
        })
    }

    fn renew(&self, refusal: Refusal) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            let required = self.sign_ins.required(self.owner.as_ref(), refusal.lacks_scope);
            let Some(owner) = &self.owner else { return Err(required) };
            let renewed = self
                .renewed(owner, refusal.sent.clone(), Cause::Refusal(refusal))
                .await?;
            renewed.map(drop).ok_or(required)
        })
    }
}
