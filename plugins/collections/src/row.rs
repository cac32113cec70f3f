//! Rows as results hold them, a page at a time.

use toolyard_sdk::serde::{Serialize, Serializer};
use toolyard_sdk::sql::{self, Value as Cell};
use toolyard_sdk::{Result, ToolOutput, Value};

use crate::filter::Params;
use crate::kind::Shown;

pub const DEFAULT_LIMIT: i64 = 50;

/// A row, as an object.
pub struct Row<'a> {
    pub fields: Vec<(&'a str, Shown)>,
    /// An upper bound on the bytes that the row takes in a result.
    pub most_bytes: usize,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (name, value)))
    }
}

/// The most bytes that a field can take in a result. A byte becomes up to six in JSON, and a row is given twice.
pub fn most_bytes(name: &str, cell: &Cell) -> usize {
    const NUMBER_AND_PUNCTUATION: usize = 128;
    let length = match cell {
        Cell::Text(text) | Cell::Json(text) | Cell::Decimal(text) => text.len(),
        Cell::Blob(bytes) => bytes.len(),
        _ => 0,
    };
    (name.len() + length)
        .saturating_mul(6 + 7)
        .saturating_add(NUMBER_AND_PUNCTUATION)
}

impl<'a> Row<'a> {
    /// Runs a statement whose columns have these names. `show` gets each cell, with its column's index.
    pub fn fetch(
        statement: &str,
        params: Vec<Cell>,
        names: &[&'a str],
        show: impl Fn(usize, Cell) -> Shown,
    ) -> Result<Vec<Self>> {
        let mut cells = sql::raw(statement, params)?.cells.into_iter();
        let mut rows = Vec::new();
        while cells.len() > 0 {
            let mut row = Row {
                fields: Vec::with_capacity(names.len()),
                most_bytes: 0,
            };
            for (index, (name, cell)) in names.iter().zip(&mut cells).enumerate() {
                row.most_bytes = row.most_bytes.saturating_add(most_bytes(name, &cell));
                row.fields.push((name, show(index, cell)));
            }
            rows.push(row);
        }
        Ok(rows)
    }
}

/// A call's `limit` and `offset`.
pub struct Paging {
    limit: i64,
    offset: i64,
}

impl Paging {
    pub fn of(arguments: &Value, max_limit: i64) -> Self {
        let number = |key: &str| arguments[key].as_f64().map(|number| number as i64);
        Self {
            limit: number("limit").unwrap_or(DEFAULT_LIMIT).clamp(1, max_limit),
            offset: number("offset").unwrap_or(0).max(0),
        }
    }

    /// How many rows there are up to the end of this page.
    pub fn end(&self) -> i64 {
        self.offset.saturating_add(self.limit)
    }

    /// Selects this page in `order`, and says how to go on if there is more.
    pub fn answer<'a>(
        &self,
        mut statement: String,
        order: &[String],
        mut params: Params,
        fetch: impl Fn(&str, Vec<Cell>) -> Result<Vec<Row<'a>>>,
    ) -> Result<ToolOutput> {
        if !order.is_empty() {
            statement += &format!(" ORDER BY {}", order.join(", "));
        }
        let offset = params.bind(Cell::Integer(self.offset));
        statement += &format!(" LIMIT {} OFFSET {offset}", params.next_placeholder());
        // A row within its share of the result is not worth measuring.
        let share = sql::room()? / self.limit as usize / 2;
        let size_of = |row: &Row| {
            if row.most_bytes <= share {
                Ok(row.most_bytes)
            } else {
                ToolOutput::size_of(&[row])
            }
        };
        let page = sql::page(
            self.limit as usize,
            |most| fetch(&statement, params.with_count(most)),
            size_of,
        )?;
        if !page.has_more {
            return ToolOutput::of(&page.rows);
        }
        let next = self.offset.saturating_add(page.rows.len() as i64);
        ToolOutput::noted(
            &page.rows,
            &format!("There are more rows. To go on, call again with `offset` {next}."),
        )
    }
}
