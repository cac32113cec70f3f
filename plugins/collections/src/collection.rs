//! A collection, whether declared or found in a database.

use std::collections::HashSet;
use std::rc::Rc;

use toolyard_sdk::sql::{self, Value as Cell, quote};
use toolyard_sdk::{Error, Result, Value};

use crate::kind::{Kind, has_long_number};
use crate::operand::Operand;
use crate::sample::{CachedSample, TimeColumn, is_named_as_a_time};
use crate::time::Time;

/// Claude Code allows a tool 64 characters, of which `mcp__toolyard__delete_` takes 22.
const MAX_NAME: usize = 42;

pub struct Collection {
    /// What follows `list_` in its tools' names.
    pub name: String,
    pub table: String,
    /// The table as SQL names it.
    pub in_sql: String,
    pub is_declared: bool,
    /// It is served because the config declares none.
    pub is_the_example: bool,
    pub is_view: bool,
    pub is_on_postgres: bool,
    pub description: Option<String>,
    /// The columns that are served. Withheld ones are not here.
    pub columns: Vec<Column>,
    /// The indexes of the key's columns. A collection without a key can only be listed.
    pub key: Vec<usize>,
    pub owner: Option<String>,
    pub owner_kind: Kind,
    pub is_read_only: bool,
    /// The foreign keys whose tables and columns are all served.
    pub references: Vec<Reference>,
    pub on_insert: OnInsert,
    /// On SQLite, the time columns of the whole database.
    pub time_columns: Rc<[TimeColumn]>,
}

/// A foreign key.
pub struct Reference {
    /// The parent's place among the collections.
    pub parent: usize,
    /// The index of each of its columns, with that of the parent's which it refers to.
    pub columns: Vec<(usize, usize)>,
}

/// What PostgreSQL does with a new row.
#[derive(Clone, Copy, PartialEq)]
pub enum OnInsert {
    Stores,
    /// A trigger may fill the row in, or put it elsewhere.
    RunsTrigger,
    /// A rule may fill the row in or put it elsewhere, and the table then allows no `RETURNING`.
    AppliesRule,
}

#[derive(Clone)]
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
    pub size: Size,
    /// On SQLite, its `DEFAULT`.
    pub default_in_sql: Option<String>,
    /// Whether its text may be ordered otherwise than by bytes.
    pub has_locale: bool,
    pub indexing: Indexing,
    /// Whether secret members of any JSON in it are withheld.
    pub may_hold_secrets: bool,
    /// Whether it is a total or a period in a query, and not a column of a table.
    pub is_computed: bool,
    pub sample: CachedSample,
}

/// Whether an index of SQLite's can find a range of a column's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Indexing {
    None,
    /// An index helps only together with other conditions, or the indexes are unknown, as in a view.
    Perhaps,
    /// An index of all rows starts with it.
    Leading,
}

/// How much a column holds, where its database does not enforce that.
#[derive(Clone, Copy)]
pub enum Size {
    Any,
    Characters(usize),
    Digits(usize),
    Places { whole: usize, fraction: usize },
}

/// What a type needs in order to be read or compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Cast {
    None,
    SelectedAs(&'static str),
    ComparedAsJsonb,
    /// Parameters go as text, so that the server reads them as the column's type: 0.1 as a `real` is not 0.1 as
    /// a `double`.
    ParametersAsText,
    /// Django keeps a UUID in SQLite without its dashes.
    UuidAsHex,
    /// A time that a query has worked out, as a count since 1970.
    Microseconds,
}

/// Where a new row's value comes from.
#[derive(Clone, PartialEq)]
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
            size: Size::Any,
            default_in_sql: None,
            has_locale: false,
            indexing: Indexing::Perhaps,
            may_hold_secrets: false,
            is_computed: false,
            sample: CachedSample::default(),
        }
    }

    pub fn mismatch(&self) -> Error {
        Error::invalid(format!("`{}` must be {}", self.name, self.kind.expectation()))
    }

    pub fn defaults_to_now(&self) -> bool {
        let default = self
            .default_in_sql
            .as_deref()
            .unwrap_or_default()
            .trim_matches(['(', ')']);
        default.eq_ignore_ascii_case("CURRENT_TIMESTAMP")
    }

    /// Whether its name or its default says that it holds times.
    pub fn is_time_by_name(&self) -> bool {
        self.defaults_to_now() || is_named_as_a_time(&self.name)
    }

    pub fn to_cell(&self, value: &Value) -> Result<Cell> {
        if self.kind == Kind::Enum && !value.is_null() && !self.values.iter().any(|allowed| value == allowed) {
            return Err(Error::invalid(format!(
                "`{}` must be one of: {}",
                self.name,
                self.values.join(", ")
            )));
        }
        match self.kind.to_cell(value) {
            Some(Cell::Real(real)) if self.cast == Cast::ParametersAsText => Ok(Cell::Text(real.to_string())),
            Some(Cell::Text(uuid)) if self.cast == Cast::UuidAsHex => Ok(Cell::Text(uuid.replace('-', ""))),
            Some(Cell::Text(text)) if text.contains('\0') && sql::is_postgres()? => Err(Error::invalid(format!(
                "`{}` holds the character U+0000, which PostgreSQL cannot store",
                self.name
            ))),
            cell => cell.ok_or_else(|| self.mismatch()),
        }
    }

    /// Like [`Self::to_cell`], from JSON as it was written, so that a long number keeps its digits.
    /// A time for an integer of SQLite's stays text, since the column's other rows decide its unit.
    pub fn to_exact_cell(&self, json: &str, may_count_time: bool) -> Result<Cell> {
        let text = json.trim_matches('"');
        match self.kind {
            Kind::Integer if may_count_time && Time::parse(text).is_some() => Ok(Cell::Text(text.into())),
            Kind::Decimal | Kind::Numeric if json.parse::<f64>().is_ok() => self.to_cell(&json.into()),
            Kind::Json | Kind::Array if has_long_number(json) => Ok(Cell::Json(json.into())),
            _ => self.to_cell(&serde_json::from_str(json)?),
        }
    }
}

impl Collection {
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.name == name).ok_or_else(|| {
            let known: Vec<&str> = self.columns.iter().map(|column| &*column.name).collect();
            Error::invalid(format!(
                "{} has no field `{name}`; it has {}",
                self.name,
                known.join(", ")
            ))
        })
    }

    /// The collection's full name, if it had to be shortened. A glob that denies the collection is written for
    /// the full name.
    pub fn uncut_name(&self) -> Option<String> {
        Some(plain_name(&self.table)).filter(|name| name.len() > MAX_NAME)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|index| &self.columns[*index])
    }

    /// A column's name in SQL. The config's names ignore case, as SQLite's do and PostgreSQL's do not.
    pub fn quote(&self, name: &str) -> String {
        if self.is_declared && self.is_on_postgres {
            quote(&name.to_ascii_lowercase())
        } else {
            quote(name)
        }
    }

    /// The collation that orders text by its bytes.
    pub fn by_bytes(&self) -> &'static str {
        if self.is_on_postgres { r#""C""# } else { "BINARY" }
    }

    /// A column's name with its table's in front, so that SQLite cannot mistake it for a string.
    pub fn refer_to(&self, column: &str) -> String {
        format!("{}.{}", self.in_sql, self.quote(column))
    }

    pub fn operand(&self, name: &str) -> Result<Operand<'_>> {
        self.column(name).map(|column| Operand::new(self, column))
    }

    pub fn select_list(&self) -> String {
        self.columns
            .iter()
            .map(|column| Operand::new(self, column).selected())
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The owner column, and who the caller is.
    pub fn ownership(&self) -> Result<Option<(&str, Cell)>> {
        let Some(column) = &self.owner else { return Ok(None) };
        let caller = toolyard_sdk::caller().ok_or_else(|| {
            Error::new(
                "UNAUTHORIZED",
                format!("each row of {} has an owner, so this needs a credential", self.name),
            )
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
            return Err(Error::new(
                "UNAUTHORIZED",
                format!("`{column}` cannot hold your user id as it is written"),
            ));
        }
        Ok(Some((column, Cell::Text(caller))))
    }
}

/// FNV-1a, which stays the same from release to release, unlike the standard library's hash.
pub fn hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// The hash keeps apart long names that start alike.
fn shortened(name: String) -> String {
    if name.len() <= MAX_NAME {
        name
    } else {
        format!("{}_{:04x}", &name[..MAX_NAME - 5], hash(&name) as u16)
    }
}

/// A table's name in the characters that a tool's name may hold.
fn plain_name(table: &str) -> String {
    let words = table
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_lowercase();
    if name.is_empty() { "table".into() } else { name }
}

/// Names each collection with what a tool's name may hold, keeping them apart.
pub fn name_tools(collections: &mut [Collection]) {
    // Tables whose names need no change go first, so that no other table can take those names.
    let plain = |table: &str| shortened(plain_name(table));
    let mut ordered: Vec<&mut Collection> = collections.iter_mut().collect();
    ordered.sort_by_key(|collection| plain(&collection.table) != collection.table);
    let mut taken = HashSet::new();
    for collection in ordered {
        let base = plain(&collection.table);
        let mut name = base.clone();
        let mut number = 1;
        while taken.contains(&name) {
            number += 1;
            name = shortened(format!("{base}_{number}"));
        }
        taken.insert(name.clone());
        collection.name = name;
    }
}
