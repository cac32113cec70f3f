/// A revision of the MCP specification. Later revisions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    /// 2024-11-05.
    V2024_11,
    /// 2025-03-26.
    V2025_03,
    /// 2025-06-18.
    V2025_06,
    /// 2025-11-25, the last with a handshake.
    V2025_11,
    /// 2026-07-28.
    V2026_07,
}

impl Revision {
    /// Every revision served, oldest first.
    pub const ALL: [Self; 5] = [
        Self::V2024_11,
        Self::V2025_03,
        Self::V2025_06,
        Self::V2025_11,
        Self::V2026_07,
    ];
    /// What a request speaks when it gives no revision.
    pub const UNSTATED: Self = Self::V2025_03;
    /// The newest revision.
    pub const NEWEST: Self = Self::V2026_07;

    /// The date that names this revision.
    pub const fn date(self) -> &'static str {
        match self {
            Self::V2024_11 => "2024-11-05",
            Self::V2025_03 => "2025-03-26",
            Self::V2025_06 => "2025-06-18",
            Self::V2025_11 => "2025-11-25",
            Self::V2026_07 => "2026-07-28",
        }
    }

    /// The revision with this date.
    pub fn parse(date: &str) -> Option<Self> {
        Self::ALL.into_iter().rfind(|revision| revision.date() == date)
    }

    /// The answer to an `initialize` that offers `date`.
    pub(crate) fn negotiate(date: Option<&str>) -> Self {
        date.and_then(Self::parse)
            .filter(|revision| !revision.is_stateless())
            .unwrap_or(Self::V2025_11)
    }

    /// Whether each request stands alone, with no handshake, session or request from the server.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07
    }

    /// Whether a message may be an array of messages.
    pub(crate) fn has_batches(self) -> bool {
        self == Self::V2025_03
    }

    /// Whether arguments that fail the schema give an `isError` result, not a protocol error.
    pub fn reports_bad_arguments_as_result(self) -> bool {
        self >= Self::V2025_11
    }

    /// Whether a client expects server-sent events that hold no message.
    pub fn allows_empty_events(self) -> bool {
        self >= Self::V2025_11
    }

    pub(crate) fn dates_newest_first() -> Vec<&'static str> {
        Self::ALL.iter().rev().map(|revision| revision.date()).collect()
    }
}
