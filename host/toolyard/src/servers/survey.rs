//! Asking a server for all of its lists.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolyard_client::{Client, Error};
use toolyard_protocol::abilities::{Abilities, SKILLS};
use toolyard_protocol::listing::Kind;
use toolyard_sandbox::Failure;

use super::Proxy;
use super::connection::{Connection, UNAVAILABLE};
use super::definitions::Lists;
use super::heard::Heard;
use super::launcher::Purpose;
use super::offer::Offer;
use super::pool::{Slot, SlotKey};

/// A silent remote server is reported as unavailable before a client would give up on its list.
const REMOTE_LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// A server may say nothing at all to a method that it lacks, and its tools must not wait long for that.
pub(super) const OTHER_LIST_TIMEOUT: Duration = Duration::from_secs(3);

/// A list besides the tools. Many servers declare a capability, and lack some of its methods.
#[derive(Clone, Copy)]
enum OtherList {
    Of(Kind),
    Skills,
}

impl OtherList {
    const ALL: [Self; 4] = [
        Self::Of(Kind::Resource),
        Self::Of(Kind::Prompt),
        Self::Skills,
        Self::Of(Kind::Template),
    ];

    fn is_declared_in(self, capabilities: &Value) -> bool {
        match self {
            Self::Of(kind) => capabilities[kind.topic()].is_object(),
            Self::Skills => capabilities["extensions"][SKILLS].is_object(),
        }
    }

    async fn read(self, connection: &Connection) -> Result<Vec<Value>, Error> {
        let read = async {
            match self {
                Self::Of(kind) => connection.client.list(kind).await,
                Self::Skills => connection.client.list_skills().await,
            }
        };
        let silence = Err(Error::Lost("it did not answer in time".into()));
        timeout(OTHER_LIST_TIMEOUT, Box::pin(read)).await.unwrap_or(silence)
    }

    fn put_in(self, lists: &mut Lists, outcome: Result<Vec<Value>, Error>) {
        let (noun, list) = match self {
            Self::Of(Kind::Resource) => ("resources", &mut lists.resources),
            Self::Of(Kind::Template) => ("resource templates", &mut lists.resource_templates),
            Self::Of(_) => ("prompts", &mut lists.prompts),
            Self::Skills => ("skills", &mut lists.skills),
        };
        match outcome {
            Ok(items) => *list = items,
            // It has only said that it lacks the method.
            Err(error) if matches!(error, Error::Rpc { .. }) || error.has_status(&[400, 404, 405, 501]) => {}
            Err(error) => lists.gaps.push(format!("its {noun} are left out, because it {error}")),
        }
    }
}

impl Connection {
    pub(super) async fn tools(&self) -> Result<Vec<Value>, Error> {
        let has_tools = self.client.greet(None).await?.capabilities["tools"].is_object();
        match self.client.list(Kind::Tool).await {
            Err(error) if !has_tools && error.is_an_answer() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// The tools and what the greeting says, and which other lists the server declares.
    async fn first_lists(&self) -> Result<(Lists, Vec<OtherList>), Failure> {
        let read = async {
            let tools = self.tools().await?;
            let greeting = self.client.greet(None).await?;
            let lists = Lists {
                tools,
                instructions: greeting.instructions.clone(),
                has_resources: greeting.capabilities[Kind::Resource.topic()].is_object(),
                ..Lists::default()
            };
            let mut others = OtherList::ALL.to_vec();
            others.retain(|list| list.is_declared_in(&greeting.capabilities));
            Ok((lists, others))
        };
        // Whatever answers 404 at that address may be a proxy with nothing behind it yet.
        let read = async {
            read.await.map_err(|error: Error| match error {
                error if error.has_status(&[404]) => Error::NotSent(format!("it {error}")),
                error => error,
            })
        };
        self.while_starting(Instant::now(), Box::pin(read)).await
    }
}

impl Proxy {
    async fn connect_for_lists(&self, slot: &Slot) -> Result<Connection, Failure> {
        self.connect(Purpose::Listing, Abilities::ALL, None, true, slot).await
    }

    /// The session in which a remote server's lists are read.
    pub(super) fn slot_for_lists(&self) -> Arc<Slot> {
        let key = SlotKey {
            user: "lists".into(),
            abilities: Abilities::ALL,
        };
        self.pool.slot_for(key, CancellationToken::new())
    }

    /// Asks the server itself for its lists.
    pub async fn survey(&self) -> Result<Lists, Failure> {
        if self.definitions().is_some() {
            return self.survey_process().await;
        }
        let slot = self.slot_for_lists();
        let connection = slot
            .connection
            .get_or_try_init(|| self.connect_for_lists(&slot))
            .await?;
        let (mut lists, others) = timeout(REMOTE_LIST_TIMEOUT, connection.first_lists())
            .await
            .map_err(|_| self.silence())??;
        let outcomes = join_all(others.iter().map(|list| list.read(connection))).await;
        for (list, outcome) in others.into_iter().zip(outcomes) {
            list.put_in(&mut lists, outcome);
        }
        Ok(lists)
    }

    /// Asks a remote server for its tools with no token. Gives its `WWW-Authenticate` header if it wants one.
    pub async fn probe(&self) -> Result<Option<String>, Failure> {
        let Some(endpoint) = self.endpoint() else {
            return Ok(None);
        };
        let heard = Heard::new(self.hearing.clone(), None, Arc::default());
        let client = Client::over_http(endpoint.clone(), None, heard.clone(), false, Abilities::default());
        let connection = Connection::to_endpoint((*self.name).into(), self.limits.clone(), client, heard);
        let ask = async {
            match connection.tools().await {
                Err(Error::Status { status, challenge, .. }) if matches!(status.as_u16(), 401 | 403) => {
                    Ok(Some(challenge))
                }
                listed => listed.map(|_| None),
            }
        };
        let found = timeout(REMOTE_LIST_TIMEOUT, connection.while_starting(Instant::now(), ask)).await;
        connection.stop().await;
        found.map_err(|_| self.silence())?
    }

    fn silence(&self) -> Failure {
        Failure::new(
            UNAVAILABLE,
            format!("{} is unavailable: it did not answer in time", self.name),
        )
    }

    async fn survey_process(&self) -> Result<Lists, Failure> {
        let slot = Slot::new();
        let mut connection = self.connect_for_lists(&slot).await?;
        let first = connection.first_lists().await;
        let (mut lists, others) = match first {
            Ok(first) => first,
            Err(failure) => {
                connection.stop().await;
                return Err(failure);
            }
        };
        for list in others {
            // A process may exit on a method that it lacks, and that must cost only that list.
            if !connection.client.is_open() {
                connection = self.connect_for_lists(&slot).await?;
            }
            list.put_in(&mut lists, list.read(&connection).await);
        }
        connection.stop().await;
        Ok(lists)
    }

    /// Has a remote server tell of changes to its lists, for as long as they are read.
    pub fn follow_lists(&self) {
        if self.definitions().is_none()
            && let Some(connection) = self.slot_for_lists().connection.get()
        {
            connection.follow_lists();
        }
    }

    /// A remote server's lists, or a process's stored ones. A process is started only if it has none for these settings.
    pub async fn offer(&self) -> Result<Offer, Failure> {
        let Some(definitions) = self.definitions() else {
            return Ok(Offer::new(self.survey().await?, Vec::new(), false));
        };
        let unreadable = |error: crate::error::Error| Failure::new("BAD_RESULT", error.to_string());
        let stored = match definitions.read().await.map_err(unreadable)? {
            Some(stored) if definitions.is_current(&stored) => stored,
            // An update stores its lists just before it moves the pin, and the version that is leaving must not undo that.
            Some(_) if definitions.has_been_current() => {
                return Err(Failure::new(
                    UNAVAILABLE,
                    "its stored lists are those of another version",
                ));
            }
            _ => definitions
                .store(self.survey().await?, false)
                .await
                .map_err(unreadable)?,
        };
        definitions.note_current();
        let held = stored.held_among(&stored.listed.tools);
        Ok(Offer::new(stored.listed, held, self.component().is_some()))
    }
}
