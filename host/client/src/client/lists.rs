//! Reading a server's lists.

use std::collections::HashSet;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolyard_protocol::Method;
use toolyard_protocol::json::{Members, check_bounds};
use toolyard_protocol::listing::Kind;

use super::{Client, Request};
use crate::Error;

const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 32 << 20;

/// Each item is read by itself, so that one which cannot be read costs no other.
fn read_item(item: &RawValue) -> Option<Value> {
    check_bounds(item.get()).ok()?;
    serde_json::from_str(item.get()).ok().filter(Value::is_object)
}

impl Client {
    /// Every item of one kind, from all pages.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>, Error> {
        let items = self.read_pages(Method::List(kind), kind.member()).await?;
        if let (Kind::Tool, Some(endpoint)) = (kind, self.endpoint()) {
            endpoint.learn_headers(&items);
        }
        Ok(items)
    }

    /// Every skill, from all pages.
    pub async fn list_skills(&self) -> Result<Vec<Value>, Error> {
        self.read_pages(Method::ListSkills, "skills").await
    }

    async fn read_pages(&self, method: Method, member: &str) -> Result<Vec<Value>, Error> {
        let mut request = Request::new(method, json!({}));
        request.abilities = self.declared;
        let mut items = Vec::new();
        let mut cursors = HashSet::new();
        let mut bytes = 0;
        for _ in 0..MAX_PAGES {
            let page = self.send(&request).await?;
            bytes += page.len();
            if bytes > MAX_LIST_BYTES {
                return Err(Error::TooLarge);
            }
            let page: Members = serde_json::from_str(&page).unwrap_or_default();
            // Go writes an empty list as null.
            let listed = page
                .get(member)
                .and_then(|listed| serde_json::from_str(listed.get()).ok());
            let listed: Option<Vec<&RawValue>> = listed.ok_or(Error::Malformed("a list without its items"))?;
            items.extend(listed.into_iter().flatten().filter_map(read_item));
            let cursor = page
                .get("nextCursor")
                .and_then(|cursor| serde_json::from_str(cursor.get()).ok());
            // Many servers write an empty cursor on the last page.
            let Some(cursor) = cursor.filter(|cursor: &String| !cursor.is_empty()) else {
                return Ok(items);
            };
            // Others give the same cursor again, and perhaps the same items with it.
            if !cursors.insert(cursor.clone()) {
                let mut seen = HashSet::new();
                items.retain(|item| seen.insert(item.to_string()));
                return Ok(items);
            }
            request.params["cursor"] = cursor.into();
        }
        Err(Error::Malformed("a list whose pages never end"))
    }
}
