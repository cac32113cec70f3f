//! The business rules. Each public function is one operation of the API.

pub mod activation;
pub mod donations;
pub mod events;
pub mod feedback;
pub mod idempotency;
pub mod licenses;
mod page;
pub mod products;
pub mod review;
pub mod stores;
pub mod terms;
pub mod usage;

use toolyard_sdk::serde::de::DeserializeOwned;
use toolyard_sdk::{Error, Result, sql};

use crate::field::{Id, Moment};

/// Every table's key is `created_at`, in microseconds and made unique. Each index ends with
/// the key, so one index serves a list's filter, its time range, its order and its cursor.
const MIGRATIONS: [&str; 2] = [
    include_str!("rules/schema.sql"),
    include_str!("rules/earlier_payments.sql"),
];

pub fn migrate() -> Result<()> {
    sql::migrate("commerce", &MIGRATIONS)
}

/// The seller, who is the caller.
pub fn seller() -> Result<String> {
    toolyard_sdk::caller()
        .ok_or_else(|| Error::new("UNAUTHORIZED", "this is for sellers, and needs a seller's credential"))
}

/// A table, and what one of its rows is called.
#[derive(Clone, Copy)]
struct Table(&'static str, &'static str);

const STORES: Table = Table("stores", "store");
const PRODUCTS: Table = Table("products", "product");
const LICENSES: Table = Table("licenses", "license");
const DONATIONS: Table = Table("donations", "donation");
const FEEDBACK: Table = Table("feedback", "feedback");
const EVENTS: Table = Table("security_events", "event");

impl Table {
    fn not_found(self) -> Error {
        Error::not_found(format!("there is no {0} with that `{0}_id`", self.1))
    }

    /// The seller's row with this id. Another seller's looks absent.
    fn owned<T: DeserializeOwned>(self, columns: &str, id: &str) -> Result<T> {
        sql::first(
            &format!("SELECT {columns} FROM {} WHERE id = $1 AND seller = $2", self.0),
            (id, seller()?),
        )?
        .ok_or_else(|| self.not_found())
    }

    /// A new row's key and id. Call it inside the transaction that inserts the row.
    fn next(self) -> Result<(i64, String)> {
        let last: Option<i64> = sql::one(&format!("SELECT max(created_at) FROM {}", self.0), ())?;
        Ok((
            Moment::now().0.max(last.unwrap_or(0) + 1),
            format!("{}_{}", self.1, hex::encode(sealing::random::<10>())),
        ))
    }

    /// Sets the columns that have a value, on the seller's row with this id.
    fn update(self, id: &str, changes: &[(&str, &dyn sql::ToValue)]) -> Result<()> {
        let settings: Vec<String> = changes
            .iter()
            .zip(3..)
            .map(|((column, _), place)| format!("{column} = coalesce(${place}, {column})"))
            .collect();
        let params: Vec<_> = [sql::Value::Text(id.into()), sql::Value::Text(seller()?)]
            .into_iter()
            .chain(changes.iter().map(|(_, value)| value.to_value()))
            .collect();
        let changed = sql::execute(
            &format!(
                "UPDATE {} SET {} WHERE id = $1 AND seller = $2",
                self.0,
                settings.join(", ")
            ),
            params,
        )?;
        if changed > 0 { Ok(()) } else { Err(self.not_found()) }
    }
}

/// The column and value that narrow a query to a product, or else a store, or else the seller.
fn within(store_id: Option<&Id>, product_id: Option<&Id>) -> Result<(&'static str, String)> {
    match (store_id, product_id) {
        (store_id, Some(product_id)) => {
            let store: String = PRODUCTS.owned("store_id", product_id)?;
            if store_id.is_some_and(|id| **id != store) {
                return Err(PRODUCTS.not_found());
            }
            Ok(("product_id", product_id.to_string()))
        }
        (Some(store_id), None) => Ok(("store_id", STORES.owned("id", store_id)?)),
        (None, None) => Ok(("seller", seller()?)),
    }
}

/// Declares an operation's input, in which an unknown field is an error.
macro_rules! input {
    ($name:ident { $($fields:tt)* }) => {
        #[toolyard_sdk::data]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($fields)* }
    };
}
use input;

/// Declares a payload that holds one object under its kind.
macro_rules! payload {
    ($name:ident { $kind:ident: $type:ty }) => {
        #[toolyard_sdk::data]
        pub struct $name {
            pub $kind: $type,
        }
    };
}
use payload;
