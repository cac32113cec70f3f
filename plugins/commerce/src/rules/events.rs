//! Security events: attempts with a wrong or revoked key, or past a licence's limit.

use toolyard_sdk::{Result, data, sql};

use super::activation::Code;
use super::licenses::License;
use super::page::{Query, list};
use super::{EVENTS, seller, within};
use crate::field::{Id, Moment, words};

/// How many events are kept for each seller and code, so that a flood of wrong keys cannot push out the other kinds.
const MAX_KEPT: i64 = 1000;

words!(Action { Activate = "activate", Validate = "validate", Release = "release" });
words!(Cause { NotFound = "NOT_FOUND", Revoked = "REVOKED", TooManyActivations = "TOO_MANY_ACTIVATIONS" });

#[data]
pub struct Event {
    id: String,
    code: Cause,
    action: Action,
    store_id: Option<String>,
    product_id: Option<String>,
    license_id: Option<String>,
    /// A stranger's text.
    device_id: Option<String>,
    created_at: Moment,
}

/// A seller, and their store and product if those are known.
type Owner = (String, Option<String>, Option<String>);

/// Finds whose event it is. A wrong key names no product, so its event goes to the caller if they are a
/// seller, or else to the host's seller if it has just one.
fn owner_of(product_id: Option<&String>) -> Result<Option<Owner>> {
    if let Some(product) = sql::first("SELECT seller, store_id, id FROM products WHERE id = $1", (product_id,))? {
        return Ok(Some(product));
    }
    let sellers = "SELECT (SELECT seller FROM stores WHERE seller = $1 LIMIT 1), (SELECT min(seller) FROM stores), (SELECT max(seller) FROM stores)";
    let (caller, first, last): (Option<String>, Option<String>, Option<String>) =
        sql::one(sellers, (toolyard_sdk::caller(),))?;
    Ok(caller
        .or(first.filter(|first| Some(first) == last.as_ref()))
        .map(|seller| (seller, None, None)))
}

pub fn record(
    code: Code,
    action: Action,
    license: Option<&License>,
    product_id: Option<&String>,
    device_id: Option<&String>,
) -> Result<()> {
    let Some((seller, store_id, product_id)) = owner_of(license.map(|license| &license.product_id).or(product_id))?
    else {
        return Ok(());
    };
    let (created_at, id) = EVENTS.next()?;
    sql::execute(
        "INSERT INTO security_events (created_at, id, seller, store_id, product_id, license_id, code, action, device_id) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        (
            created_at,
            id,
            &seller,
            store_id,
            product_id,
            license.map(|license| &license.id),
            code,
            action,
            device_id,
        ),
    )?;
    let these = "FROM security_events WHERE seller = $1 AND code = $2";
    sql::execute(
        &format!(
            "DELETE {these} AND created_at <= (SELECT created_at {these} ORDER BY created_at DESC LIMIT 1 OFFSET $3)"
        ),
        (&seller, code, MAX_KEPT),
    )
    .map(drop)
}

list!(EventFilter {
    store_id: Option<Id>,
    product_id: Option<Id>,
    license_id: Option<Id>,
    status: Option<Cause>,
} => Events { security_events: Event });

pub fn list(filter: EventFilter) -> Result<Events> {
    let (column, id) = within(filter.store_id.as_ref(), filter.product_id.as_ref())?;
    let query = Query::new(
        EVENTS,
        "id, code, action, store_id, product_id, license_id, device_id, created_at",
        ("seller", seller()?),
    );
    // An event with no store or product could concern any of the seller's, so it is always listed.
    let query = query.and(&format!("coalesce({column}, $2) ="), Some(id));
    filter.page(
        query
            .and("license_id =", filter.license_id.as_ref())
            .and("code =", filter.status),
    )
}
