//! The append-only log.

use toolyard_sdk::sql::{self, ToValue};
use toolyard_sdk::{Error, Result, ToolOutput, Value, data, json, serde_json};

use crate::link::{self, Link};
use crate::proof::{canonical_hash, without};
use crate::receipt::Receipt;

const TABLES: &str = "
    CREATE TABLE entries (
        position {{id}}, receipt_id TEXT NOT NULL, seller TEXT NOT NULL, buyer TEXT NOT NULL, file_sha256 TEXT NOT NULL,
        published_at TEXT NOT NULL, seller_link TEXT, buyer_link TEXT, receipt TEXT NOT NULL, UNIQUE (receipt_id, seller));
    CREATE INDEX entries_by_file ON entries (file_sha256, position);
    CREATE INDEX entries_by_seller ON entries (seller, position);
    CREATE INDEX entries_by_buyer ON entries (buyer, seller);
    CREATE TABLE totals (receipts BIGINT NOT NULL, sellers BIGINT NOT NULL, buyers BIGINT NOT NULL, pairs BIGINT NOT NULL);
";
const BY_BUYER: &str = "CREATE INDEX entries_by_buyer_in_order ON entries (buyer, position)";
const SQLITE_GUARDS: &str = "
    CREATE TRIGGER entries_stay BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
    CREATE TRIGGER entries_remain BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
";
const POSTGRES_GUARDS: &str = "
    CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'the log is append-only'; END $$;
    CREATE TRIGGER entries_stay BEFORE UPDATE OR DELETE OR TRUNCATE ON entries EXECUTE FUNCTION refuse_change();
";

#[data]
pub struct Entry {
    /// Its place in the log, from 1.
    position: i64,
    receipt_id: String,
    seller: String,
    buyer: String,
    file_sha256: String,
    published_at: String,
    seller_link: Option<Link>,
    buyer_link: Option<Link>,
    receipt: serde_json::Map<String, Value>,
}

#[data]
pub struct Page {
    entries: Vec<Entry>,
    /// How many are on this page.
    count: usize,
    /// Present if there are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

#[data]
#[derive(Default)]
pub struct Stats {
    receipts: u64,
    sellers: u64,
    buyers: u64,
    pairs: u64,
}

pub fn migrate() -> Result<()> {
    sql::migrate(
        "receipt-log",
        &[
            &[
                TABLES,
                if sql::is_postgres()? {
                    POSTGRES_GUARDS
                } else {
                    SQLITE_GUARDS
                },
            ]
            .concat(),
            BY_BUYER,
        ],
    )
}

/// Reads the running totals, which are kept because counting would read the whole log.
pub fn stats() -> Result<Stats> {
    sql::first("SELECT * FROM totals", ()).map(Option::unwrap_or_default)
}

/// The entry under this issuer and id. Only the issuer can sign for that pair, so nobody else can take it.
fn existing(receipt: &Receipt) -> Result<Option<Entry>> {
    let entry: Option<Entry> = sql::first(
        "SELECT * FROM entries WHERE receipt_id = $1 AND seller = $2",
        (&receipt.id, &receipt.seller),
    )?;
    let claim = |document: &Value| canonical_hash(&without(document, "proof"));
    match entry {
        Some(entry) if claim(&json!(entry.receipt)) != claim(&receipt.document) => Err(Error::new(
            "CONFLICT",
            "this seller has already published a different receipt with this id",
        )),
        entry => Ok(entry),
    }
}

pub fn publish(receipt: &Receipt, seller_link: Option<String>, buyer_link: Option<String>) -> Result<Entry> {
    if let Some(entry) = existing(receipt)? {
        return Ok(entry);
    }
    // The links are checked before the transaction, so that a slow page holds up no other writer.
    let check = |field, url: Option<String>, did| {
        url.map(|url| link::check(field, url, did).map(|link| json!(link)))
            .transpose()
    };
    let seller_link = check("seller_link", seller_link, &receipt.seller)?;
    let buyer_link = check("buyer_link", buyer_link, &receipt.buyer)?;
    sql::transaction(|| {
        if let Some(entry) = existing(receipt)? {
            return Ok(entry);
        }
        let one_if_new =
            |condition: &str| format!("CASE WHEN EXISTS (SELECT 1 FROM entries WHERE {condition}) THEN 0 ELSE 1 END");
        let [seller, buyer, pair] = ["seller = $1", "buyer = $2", "buyer = $2 AND seller = $1"].map(one_if_new);
        let count = format!(
            "UPDATE totals SET receipts = receipts + 1, sellers = sellers + {seller}, buyers = buyers + {buyer}, pairs = pairs + {pair}"
        );
        if sql::execute(&count, (&receipt.seller, &receipt.buyer))? == 0 {
            sql::execute("INSERT INTO totals VALUES (1, 1, 1, 1)", ())?;
        }
        let now = format!("{:.3}", jiff::Timestamp::now());
        sql::one(
            "INSERT INTO entries (position, receipt_id, seller, buyer, file_sha256, published_at, seller_link, buyer_link, receipt)
             VALUES ((SELECT coalesce(max(position), 0) + 1 FROM entries), $1, $2, $3, $4, $5, $6, $7, $8) RETURNING *",
            (&receipt.id, &receipt.seller, &receipt.buyer, &receipt.file_sha256, now, seller_link, buyer_link, &receipt.document),
        )
        .and_then(sql::returnable)
    })
}

/// `filters` are columns and their values, the most selective first.
pub fn lookup(filters: [(&str, Option<String>); 4], after: i64, limit: i64, offset: u32) -> Result<Page> {
    let mut conditions = String::new();
    let mut params = vec![after.to_value(), offset.to_value()];
    for (column, value) in filters
        .iter()
        .filter_map(|(column, value)| Some((column, value.as_ref()?)))
    {
        params.push(value.to_value());
        // Only the first filter may use its index. SQLite has no statistics here, and could pick the seller's index.
        conditions += &format!(
            " AND {column}{} = ${}",
            if conditions.is_empty() { "" } else { " || ''" },
            params.len()
        );
    }
    if conditions.is_empty() {
        return Err(Error::invalid(
            "give at least one of `receipt_id`, `file_sha256`, `seller` and `buyer`",
        ));
    }
    let statement = format!(
        "SELECT * FROM entries WHERE position > $1{conditions} ORDER BY position LIMIT ${} OFFSET $2",
        params.len() + 1
    );
    let select = |most: i64| sql::all::<Entry>(&statement, [&params[..], &[most.to_value()]].concat());
    let sql::Page {
        rows: entries,
        has_more,
    } = sql::page(limit as usize, select, ToolOutput::size_of)?;
    Ok(Page {
        count: entries.len(),
        next_cursor: entries
            .last()
            .filter(|_| has_more)
            .map(|last| last.position.to_string()),
        entries,
    })
}
