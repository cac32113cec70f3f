//! Clients whose id is the URL of a document that describes them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use toolyard_net::loopback::is_loopback;
use toolyard_net::{BoxError, Network};
use toolyard_protocol::json::excerpt;
use url::Url;

use super::super::refusal_log::RefusalLog;
use super::{Client, Denied, denied};
use crate::error::innermost;

const FRESH_FOR: Duration = Duration::from_secs(300);
const MAX_KEPT: usize = 256;
const MAX_ID_BYTES: usize = 2000;

pub(crate) struct ClientDocuments {
    network: Arc<Network>,
    is_site_local: bool,
    /// Each client by its id, with when it was fetched. Failures are not kept.
    kept: Mutex<HashMap<String, (Instant, Client)>>,
}

impl ClientDocuments {
    pub fn new(site: &str, network: Arc<Network>) -> Self {
        Self {
            network,
            is_site_local: Url::parse(site).is_ok_and(|site| is_loopback(&site)),
            kept: Mutex::default(),
        }
    }

    pub(super) async fn client(&self, id: &str, url: &Url, refusals: &RefusalLog) -> Result<Client, Denied> {
        if let Some((fetched, client)) = self.kept.lock().get(id)
            && fetched.elapsed() < FRESH_FOR
        {
            return Ok(client.clone());
        }
        let document = self.fetch(id, url).await.map_err(|error| {
            // The cause goes only to the log, since it would tell a stranger about our network.
            let error = innermost(&*error);
            let url = excerpt(url.as_str(), 300);
            let remedy = "if this host cannot reach it, set `network.proxy`, or set `client_documents = false` under \
                `[http.oauth]` to have clients register instead";
            refusals.note(
                "document",
                format_args!("the client's metadata document {url} is not usable: {error}; {remedy}"),
            );
            let why = "the client's metadata document could not be fetched, or is not this client's; the host's log says more";
            denied("invalid_client", why)
        })?;
        let client = Client::read(&document)?;
        let mut kept = self.kept.lock();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(id.into(), (Instant::now(), client.clone()));
        Ok(client)
    }

    async fn fetch(&self, id: &str, url: &Url) -> Result<Value, BoxError> {
        if id.len() > MAX_ID_BYTES {
            return Err(format!("its URL is longer than {MAX_ID_BYTES} bytes").into());
        }
        // An anonymous caller chose the URL, so only a host that is itself on loopback may fetch it from loopback.
        let bytes = if self.is_site_local && is_loopback(url) {
            self.network.get(url).await?
        } else {
            self.network.get_public(url).await?
        };
        let document: Value = serde_json::from_slice(&bytes).map_err(|_| "it is not JSON")?;
        if document["client_id"] != id {
            return Err("its `client_id` is not its own URL".into());
        }
        Ok(document)
    }
}
