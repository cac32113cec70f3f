use crate::json::Outline;
use crate::{ErrorKind, Id, Meta, Method, Params, Revision, RpcError, params};

/// A request from a client.
#[derive(Debug)]
pub struct Request {
    /// The id to answer under.
    pub id: Id,
    /// What it asks for.
    pub method: Method,
    /// Its `_meta`.
    pub meta: Meta,
    /// Its method's own parameters, or what they lack. A wrong revision or header is reported before that.
    pub params: Result<Params, RpcError>,
}

impl Request {
    /// Reads a request whose `params` are a part of `message`'s outline. A member of the wrong type is an error.
    pub(crate) fn read(id: Id, method: Method, params: Option<&str>, message: &Outline) -> Result<Self, RpcError> {
        let outline = params.unwrap_or("{}");
        let whole = params.map_or("{}", |params| message.restore(params));
        if !whole.starts_with('{') {
            return Err(RpcError::invalid_params("`params` must be an object"));
        }
        let (meta, params) = if method == Method::CallTool {
            let (meta, call) = params::read_call(outline, whole, message)?;
            (meta, Ok(Params::CallTool(call)))
        } else {
            (params::read_meta(whole)?, params::read_other(&method, whole)?)
        };
        Ok(Self {
            id,
            method,
            meta: meta.unwrap_or_default(),
            params,
        })
    }

    /// Settles which revision this request speaks.
    ///
    /// `header` is `MCP-Protocol-Version`, and `negotiated` is the result of an earlier handshake.
    pub fn revision(&self, header: Option<&str>, negotiated: Option<Revision>) -> Result<Revision, RpcError> {
        let missing = |key| {
            RpcError::new(
                ErrorKind::MissingMeta,
                format!("`params._meta` lacks `io.modelcontextprotocol/{key}`"),
            )
        };
        let meta = &self.meta;
        let Some(version) = &meta.version else {
            return match header.map(named_revision) {
                Some(Ok(revision)) if revision.is_stateless() => Err(missing("protocolVersion")),
                // The body of a handshake negotiates, whatever the header says.
                _ if let Ok(Params::Initialize(offer)) = &self.params => {
                    Ok(Revision::negotiate(offer.protocol_version.as_deref()))
                }
                Some(revision) => revision,
                None => Ok(negotiated.unwrap_or(Revision::UNSTATED)),
            };
        };
        if !meta.capabilities.as_ref().is_some_and(|raw| raw.get().starts_with('{')) {
            return Err(missing("clientCapabilities"));
        }
        if header.is_some_and(|header| header != version) {
            return Err(RpcError::header_mismatch(
                "MCP-Protocol-Version",
                "the version in `params._meta`",
            ));
        }
        named_revision(version)
    }
}

/// The revision that a client names, or the error that tells it which ones are served.
pub(crate) fn named_revision(date: &str) -> Result<Revision, RpcError> {
    Revision::parse(date).ok_or_else(|| RpcError::unsupported_version(date))
}
