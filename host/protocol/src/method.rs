use crate::json::excerpt;
use crate::listing::Kind;
use crate::{ErrorKind, Revision, RpcError};

/// A request's method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// `tools/call`.
    CallTool,
    /// `initialize`.
    Initialize,
    /// `server/discover`.
    Discover,
    /// `ping`.
    Ping,
    /// One of the four list methods.
    List(Kind),
    /// `resources/read`.
    ReadResource,
    /// `prompts/get`.
    GetPrompt,
    /// `completion/complete`.
    Complete,
    /// `logging/setLevel`.
    SetLogLevel,
    /// `resources/subscribe`.
    Subscribe,
    /// `resources/unsubscribe`.
    Unsubscribe,
    /// `subscriptions/listen`.
    Listen,
    /// `tasks/get`.
    GetTask,
    /// `tasks/update`.
    UpdateTask,
    /// `tasks/cancel`.
    CancelTask,
    /// `skills/list`.
    ListSkills,
    /// `skills/get`.
    GetSkill,
    /// `resources/directory/read`.
    ReadDirectory,
    /// A method of no revision.
    Unknown(String),
}

static METHODS: [(&str, Method); 21] = [
    ("tools/call", Method::CallTool),
    ("initialize", Method::Initialize),
    ("server/discover", Method::Discover),
    ("ping", Method::Ping),
    ("tools/list", Method::List(Kind::Tool)),
    ("resources/list", Method::List(Kind::Resource)),
    ("resources/templates/list", Method::List(Kind::Template)),
    ("prompts/list", Method::List(Kind::Prompt)),
    ("resources/read", Method::ReadResource),
    ("prompts/get", Method::GetPrompt),
    ("completion/complete", Method::Complete),
    ("logging/setLevel", Method::SetLogLevel),
    ("resources/subscribe", Method::Subscribe),
    ("resources/unsubscribe", Method::Unsubscribe),
    ("subscriptions/listen", Method::Listen),
    ("tasks/get", Method::GetTask),
    ("tasks/update", Method::UpdateTask),
    ("tasks/cancel", Method::CancelTask),
    ("skills/list", Method::ListSkills),
    ("skills/get", Method::GetSkill),
    ("resources/directory/read", Method::ReadDirectory),
];

impl Method {
    pub(crate) fn parse(name: &str) -> Self {
        let known = METHODS.iter().find(|(known, _)| *known == name);
        known.map_or_else(
            || Self::Unknown(excerpt(name, 128).to_owned()),
            |(_, method)| method.clone(),
        )
    }

    /// The name on the wire.
    pub fn name(&self) -> &str {
        match self {
            Self::Unknown(name) => name,
            known => METHODS
                .iter()
                .find(|(_, method)| method == known)
                .map_or("", |(name, _)| name),
        }
    }

    /// Whether `revision` has this method.
    pub fn exists_in(&self, revision: Revision) -> bool {
        match self {
            Self::Unknown(_) => false,
            Self::Initialize | Self::Ping | Self::SetLogLevel | Self::Subscribe | Self::Unsubscribe => {
                !revision.is_stateless()
            }
            Self::Listen | Self::GetTask | Self::UpdateTask | Self::CancelTask => revision.is_stateless(),
            _ => true,
        }
    }

    /// The error for a method that does not exist.
    pub fn not_found(&self) -> RpcError {
        RpcError::new(ErrorKind::MethodNotFound, format!("Method not found: {}", self.name()))
    }
}
