//! Sending a user off to sign in to a remote server, in the middle of a call.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use toolyard_protocol::asking::{Question, Questions};
use toolyard_sandbox::Failure;

use super::Stop;
use super::dialogue::Dialogue;
use crate::servers::{Owner, Proxy};

const KEY: &str = "toolyard/sign-in";
/// A client says yes when it opens the link, so the call waits this long for its user to finish.
const PATIENCE: Duration = Duration::from_secs(180);
const LOOK_PAUSE: Duration = Duration::from_millis(250);

impl Dialogue<'_> {
    /// The caller, if they sign in for themselves.
    fn user(&self, proxy: &Proxy) -> Option<Owner> {
        Owner::of(&self.context.link.caller, proxy.sign_ins()?.config()).filter(|owner| *owner != Owner::Operator)
    }

    /// Gives the user a link, by URL elicitation where the client can. Returns once it is worth trying again.
    pub async fn offer_sign_in(&mut self, proxy: &Proxy, mut need: Failure, has_offered: bool) -> Result<(), Stop> {
        let Some((user, site)) = self.user(proxy).zip(self.context.site()) else {
            return Err(need.into());
        };
        let plugin = self.item.server();
        let link = format!("{site}/oauth/servers/{plugin}?user={}", user.tag());
        let question = Question::at_url(&link, &format!("Sign in to {plugin}, so that it can work as you."));
        if has_offered || self.can_answer(&question).is_err() {
            need.message = format!("{}; open {link} in a browser, and then call it again", need.message);
            return Err(need.into());
        }
        self.ask(Questions::from([(KEY.into(), question)])).await?;
        self.is_back_from_sign_in(proxy).await;
        Ok(())
    }

    /// If the client has answered the link's question, waits for the sign-in and says so.
    pub async fn is_back_from_sign_in(&mut self, proxy: &Proxy) -> bool {
        let Some(answer) = self.progress.answers.shift_remove(KEY) else {
            return false;
        };
        let (Some(user), Some(sign_ins)) = (self.user(proxy), proxy.sign_ins()) else {
            return false;
        };
        // Some clients decline every question by themselves, so the call goes on to give the link in words.
        if answer["action"] == "accept" {
            let signed_in = async {
                while !sign_ins.is_signed_in(&user).await {
                    sleep(LOOK_PAUSE).await;
                }
            };
            let closing = &self.context.host.lifecycle.closing;
            closing
                .run_until_cancelled(Box::pin(timeout(PATIENCE, signed_in)))
                .await;
        }
        true
    }
}
