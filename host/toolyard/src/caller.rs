//! Who makes a call.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use toolyard_protocol::ClientInfo;

use crate::globs::Globs;
use crate::name::ADMIN_SERVER;
use crate::rate::Limiter;
use crate::scope::{Scope, includes};

/// The admin tools that tell of the whole host.
const MANAGERS_ONLY: [&str; 3] = ["yard-list_keys", "yard-security_check", "yard-reload_config"];

/// Who makes a call, and what they may reach.
///
/// ```
/// use toolyard::{Caller, Scope};
///
/// let caller = Caller::user("u42", Scope::servers(["notes"]));
/// assert!(caller.may_use("notes", "notes-add") && !caller.may_use("mail", "mail-send"));
/// ```
#[derive(Clone)]
pub struct Caller {
    pub(crate) user: Option<Arc<str>>,
    /// Names the credential. Instances, sessions and sealed state never pass between two identities.
    pub(crate) identity: Arc<str>,
    /// The caller may use whatever any of these scopes admits.
    pub(crate) scopes: Vec<Scope>,
    /// The `calls` grant of each plugin that is acting for the caller. A tool must be within all of them.
    pub(crate) delegations: Vec<Arc<Globs>>,
    pub(crate) routes: Vec<String>,
    /// How the journal names the credential: `key` or `email`, and its value.
    pub(crate) label: Option<(&'static str, String)>,
    pub(crate) limiter: Option<Arc<Limiter>>,
    pub(crate) forwarded: Option<http::HeaderValue>,
    pub(crate) revoked: CancellationToken,
    pub(crate) expires: Option<Timestamp>,
    /// The client and the address of calls that come with no message to say so.
    pub(crate) client: Option<ClientInfo>,
    pub(crate) address: Option<IpAddr>,
}

/// The output leaves out the credential that a caller may have forwarded.
impl std::fmt::Debug for Caller {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Caller")
            .field("user", &self.user)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

impl Caller {
    /// The person at this machine, who may call every plugin.
    pub fn local() -> Self {
        Self {
            routes: vec!["*".into()],
            ..Self::new(Some("local"), "local".into(), vec![Scope::all()])
        }
    }

    /// The person at this machine, with the admin tools too.
    pub fn admin() -> Self {
        Self {
            scopes: vec![Scope::servers(["*", ADMIN_SERVER])],
            ..Self::local()
        }
    }

    /// A user whom the embedding application has signed in.
    pub fn user(id: &str, scope: Scope) -> Self {
        Self::new(Some(id), format!("user:{id}"), vec![scope])
    }

    /// Someone with no user id. Each of their calls gets a fresh instance.
    pub fn anonymous(scope: Scope) -> Self {
        Self::new(None, "anonymous".into(), vec![scope])
    }

    pub(crate) fn new(user: Option<&str>, identity: String, scopes: Vec<Scope>) -> Self {
        Self {
            user: user.map(Into::into),
            identity: identity.into(),
            scopes,
            delegations: Vec::new(),
            routes: Vec::new(),
            label: None,
            limiter: None,
            forwarded: None,
            revoked: CancellationToken::new(),
            expires: None,
            client: None,
            address: None,
        }
    }

    /// Gives the journal a name for the client, where the client gives none itself.
    pub fn with_client(self, name: &str) -> Self {
        Self {
            client: Some(ClientInfo::new(name, None)),
            ..self
        }
    }

    /// The caller's user id.
    pub fn id(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Whether the caller's scope admits this server's tool, by its exposed name.
    pub fn may_use(&self, server: &str, name: &str) -> bool {
        self.may_use_covering(server, name, &[])
    }

    /// Like [`Self::may_use`], for a tool that can also do the work of the `covered` tools.
    pub(crate) fn may_use_covering(&self, server: &str, name: &str, covered: &[String]) -> bool {
        let is_withheld = server == ADMIN_SERVER && MANAGERS_ONLY.contains(&name) && !self.manages_everything();
        let is_delegated = self
            .delegations
            .iter()
            .all(|calls| server != ADMIN_SERVER && calls.matches_name(name));
        !is_withheld && is_delegated && self.scopes.iter().any(|scope| scope.admits(server, name, covered))
    }

    /// The same caller, as a plugin with this `calls` grant may act for it.
    pub(crate) fn through(&self, calls: &Arc<Globs>) -> Self {
        let mut narrowed = self.clone();
        narrowed.delegations.push(calls.clone());
        narrowed
    }

    pub(crate) fn has_server(&self, server: &str) -> bool {
        self.scopes.iter().any(|scope| includes(&scope.servers, server))
    }

    fn admin_scopes(&self) -> impl Iterator<Item = &[String]> {
        self.scopes
            .iter()
            .map(|scope| &*scope.servers)
            .filter(|servers| includes(servers, ADMIN_SERVER))
    }

    pub(crate) fn manages_everything(&self) -> bool {
        self.admin_scopes()
            .any(|servers| servers.iter().all(|name| name == ADMIN_SERVER) || servers.iter().any(|name| name == "*"))
    }

    /// Whether the admin tools may show this server to the caller.
    pub(crate) fn manages(&self, server: &str) -> bool {
        self.manages_everything()
            || server != ADMIN_SERVER && self.admin_scopes().any(|servers| includes(servers, server))
    }

    pub(crate) fn may_route_to(&self, server: &str) -> bool {
        includes(&self.routes, server)
    }

    /// Whether no other caller of this host could get a different list.
    pub(crate) fn is_everyone(&self) -> bool {
        self.is_local()
    }

    /// Whether this is the person at this machine.
    pub(crate) fn is_local(&self) -> bool {
        &*self.identity == "local"
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    /// Resolves when the credential is revoked or expires.
    pub(crate) async fn ended(&self) {
        match self
            .expires
            .map(|expires| Timestamp::now().duration_until(expires).try_into().unwrap_or_default())
        {
            Some(left) => _ = tokio::time::timeout(left, self.revoked.cancelled()).await,
            None => self.revoked.cancelled().await,
        }
    }

    pub(crate) fn has_a_key(&self) -> bool {
        matches!(self.label, Some(("key", _)))
    }

    /// Names the instances and the shares of budgets that are this caller's. Anonymous callers have none of their own.
    pub(crate) fn credential(&self) -> Option<Arc<str>> {
        self.user.as_ref().map(|_| self.identity.clone())
    }
}
