//! A collection, whether declared or found in a database.

use std::collections::HashSet;

use toolyard_sdk::sql::{Value as Cell, quote};
use toolyard_sdk::{Error, Result, Value};

use crate::kind::Kind;

pub struct Collection {
    /// What follows `list_` in its tools' names.
    pub name: String,
    pub table: String,
    pub description: Option<String>,
    /// Only those that are served.
    pub columns: Vec<Column>,
    /// The indexes of the key's columns. Without a key, it can only be listed.
    pub key: Vec<usize>,
    pub owner: Option<String>,
    pub is_read_only: bool,
}

pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// An enum's values.
    pub values: Vec<String>,
    pub description: Option<String>,
    pub is_nullable: bool,
    pub is_unique: bool,
    pub fill: Fill,
}

/// Where a new row's value comes from.
#[derive(PartialEq)]
pub enum Fill {
    /// The caller, who must give it.
    Required,
    /// The caller, or else the database.
    Optional,
    /// The caller, or else this.
    Default(Value),
    /// The caller, or else a new UUID.
    NewUuid,
    /// Never the caller.
    Automatic,
}

impl Column {
    pub fn new(name: &str, kind: Kind, fill: Fill) -> Self {
        Self {
            name: name.into(),
            kind,
            values: Vec::new(),
            description: None,
            is_nullable: true,
            is_unique: false,
            fill,
        }
    }

    pub fn to_cell(&self, value: &Value) -> Result<Cell> {
        if self.kind == Kind::Enum && !value.is_null() && !self.values.iter().any(|allowed| value == allowed) {
            return Err(Error::invalid(format!("`{}` must be one of: {}", self.name, self.values.join(", "))));
        }
        self.kind
            .to_cell(value)
            .ok_or_else(|| Error::invalid(format!("`{}` must be {}", self.name, self.kind.expectation())))
    }
}

impl Collection {
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
            Error::invalid(format!("{} has no field `{name}`; it has {}", self.name, known.join(", ")))
        })
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|index| &self.columns[*index])
    }

    /// A column's name in SQL. With its table's in front, SQLite cannot mistake it for a string.
    pub fn refer_to(&self, column: &str) -> String {
        format!("{}.{}", quote(&self.table), quote(column))
    }

    pub fn select_list(&self) -> String {
        self.columns.iter().map(|column| self.refer_to(&column.name)).collect::<Vec<_>>().join(", ")
    }

    /// The owner column, and who the caller is.
    pub fn ownership(&self) -> Result<Option<(&str, Cell)>> {
        let Some(column) = &self.owner else { return Ok(None) };
        let caller = toolyard_sdk::caller().ok_or_else(|| {
            Error::new("UNAUTHORIZED", format!("each row of {} has an owner, so this needs a credential", self.name))
        })?;
        // A column that is not text would store `07` as 7, among another user's rows.
        let is_text = self.column(column).is_ok_and(|column| column.kind == Kind::Text);
        if !is_text
            && caller.trim().parse::<f64>().is_ok_and(f64::is_finite)
            && !caller.parse::<i64>().is_ok_and(|number| number.to_string() == caller)
        {
            return Err(Error::new("UNAUTHORIZED", format!("`{column}` cannot hold your user id as it is written")));
        }
        Ok(Some((column, Cell::Text(caller))))
    }
}

/// Names each collection with what a tool's name may hold, keeping them apart.
pub fn name_tools(collections: &mut [Collection]) {
    // Those whose names need no change go first, so that no other table can take them.
    let plain = |table: &str| -> String {
        let words = table
            .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .filter(|word| !word.is_empty());
        Some(words.collect::<Vec<_>>().join("_").to_lowercase())
            .filter(|name| !name.is_empty())
            .map_or("table".into(), |name| name.chars().take(100).collect())
    };
    let mut ordered: Vec<&mut Collection> = collections.iter_mut().collect();
    ordered.sort_by_key(|collection| plain(&collection.table) != collection.table);
    let mut taken = HashSet::new();
    for collection in ordered {
        let base = plain(&collection.table);
        let mut candidates = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        collection.name = candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}
