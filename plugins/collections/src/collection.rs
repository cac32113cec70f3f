//! A collection, whether declared or found in a database.

use std::collections::HashSet;

use toolyard_sdk::sql::{self, Value as Cell, quote};
use toolyard_sdk::{Error, Result, Value};

use crate::kind::{Kind, has_long_number};

pub struct Collection {
    /// What follows `list_` in its tools' names.
    pub name: String,
    pub table: String,
    /// The table as SQL names it.
    pub in_sql: String,
    pub is_declared: bool,
    pub is_view: bool,
    pub is_on_postgres: bool,
    pub description: Option<String>,
    /// Only those that are served.
    pub columns: Vec<Column>,
    /// The indexes of the key's columns. Without a key, it can only be listed.
    pub key: Vec<usize>,
    pub owner: Option<String>,
    pub owner_kind: Kind,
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
    pub cast: Cast,
}

/// What a PostgreSQL type needs in order to be read or compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Cast {
    None,
    SelectedAs(&'static str),
    ComparedAsJsonb,
    /// So that the server reads them as the column's own type: 0.1 as a `real` is not 0.1 as a `double`.
    ParametersAsText,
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
            cast: Cast::None,
        }
    }

    pub fn to_cell(&self, value: &Value) -> Result<Cell> {
        if self.kind == Kind::Enum && !value.is_null() && !self.values.iter().any(|allowed| value == allowed) {
            return Err(Error::invalid(format!("`{}` must be one of: {}", self.name, self.values.join(", "))));
        }
        match self.kind.to_cell(value) {
            Some(Cell::Real(real)) if self.cast == Cast::ParametersAsText => Ok(Cell::Text(real.to_string())),
            Some(Cell::Text(text)) if text.contains('\0') && sql::is_postgres()? => Err(Error::invalid(format!(
                "`{}` holds the character U+0000, which PostgreSQL cannot store",
                self.name
            ))),
            cell => cell.ok_or_else(|| Error::invalid(format!("`{}` must be {}", self.name, self.kind.expectation()))),
        }
    }

    /// Like [`Self::to_cell`], from JSON as it was written, so that a long number keeps its digits.
    pub fn to_exact_cell(&self, json: &str) -> Result<Cell> {
        match self.kind {
            Kind::Decimal if json.parse::<f64>().is_ok() => Ok(Cell::Decimal(json.into())),
            Kind::Json | Kind::Array if has_long_number(json) => Ok(Cell::Json(json.into())),
            _ => self.to_cell(&serde_json::from_str(json)?),
        }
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

    /// A column's name in SQL. The config's names ignore case, as SQLite's do and PostgreSQL's do not.
    pub fn quote(&self, name: &str) -> String {
        if self.is_declared && self.is_on_postgres { quote(&name.to_ascii_lowercase()) } else { quote(name) }
    }

    /// With its table's name in front, SQLite cannot mistake it for a string.
    pub fn refer_to(&self, column: &str) -> String {
        format!("{}.{}", self.in_sql, self.quote(column))
    }

    /// A column as it is compared and sorted.
    pub fn operand(&self, column: &Column) -> String {
        self.refer_to(&column.name) + if column.cast == Cast::ComparedAsJsonb { "::jsonb" } else { "" }
    }

    pub fn select_list(&self) -> String {
        let select = |column: &Column| match column.cast {
            Cast::SelectedAs(kind) => format!("{}::{kind}", self.refer_to(&column.name)),
            _ => self.refer_to(&column.name),
        };
        self.columns.iter().map(select).collect::<Vec<_>>().join(", ")
    }

    /// The owner column, and who the caller is.
    pub fn ownership(&self) -> Result<Option<(&str, Cell)>> {
        let Some(column) = &self.owner else { return Ok(None) };
        let caller = toolyard_sdk::caller().ok_or_else(|| {
            Error::new("UNAUTHORIZED", format!("each row of {} has an owner, so this needs a credential", self.name))
        })?;
        // A column that is not text would store `07` as 7, among another user's rows.
        let is_integer = caller.parse::<i64>().is_ok_and(|number| number.to_string() == caller);
        let fits = match self.owner_kind {
            Kind::Text => true,
            Kind::Uuid => uuid::Uuid::try_parse(&caller).is_ok_and(|id| id.to_string() == caller),
            _ if self.is_on_postgres => is_integer,
            _ => is_integer || !caller.trim().parse::<f64>().is_ok_and(f64::is_finite),
        };
        if !fits {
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
