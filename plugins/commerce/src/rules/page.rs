//! Lists: newest first, a page at a time.

use toolyard_sdk::Result;
use toolyard_sdk::serde::de::DeserializeOwned;
use toolyard_sdk::sql::{self, ToValue, Value};

use super::Table;

pub const DEFAULT_SIZE: i64 = 50;

pub struct Query {
    pub table: Table,
    pub columns: String,
    /// The index to use, where SQLite's guess could read the whole table.
    pub index: Option<&'static str>,
    conditions: Vec<String>,
    params: Vec<Value>,
}

impl Query {
    /// The rows in which `column` has `value`.
    pub fn new(table: Table, columns: &str, (column, value): (&str, String)) -> Self {
        Self {
            table,
            columns: columns.into(),
            index: None,
            conditions: Vec::new(),
            params: Vec::new(),
        }
        .and(&format!("{column} ="), Some(value))
    }

    /// Adds a condition that ends in a value, if there is one.
    pub fn and(self, comparison: &str, value: Option<impl ToValue>) -> Self {
        self.and_with(&format!("{comparison} ?"), value)
    }

    /// Adds a condition in which each `?` stands for the value, if there is one.
    pub fn and_with(mut self, condition: &str, value: Option<impl ToValue>) -> Self {
        if let Some(value) = value {
            self.params.push(value.to_value());
            self.conditions
                .push(condition.replace('?', &format!("${}", self.params.len())));
        }
        self
    }

    pub fn and_always(mut self, condition: &str) -> Self {
        self.conditions.push(condition.into());
        self
    }

    pub fn all<T: DeserializeOwned>(&self, ending: &str) -> Result<Vec<T>> {
        let index = if sql::is_postgres()? { None } else { self.index };
        let index = index.map_or_else(String::new, |index| format!(" INDEXED BY {index}"));
        sql::all(
            &format!(
                "SELECT {} FROM {}{index} WHERE {} {ending}",
                self.columns,
                self.table.0,
                self.conditions.join(" AND ")
            ),
            self.params.clone(),
        )
    }
}

/// Declares a list's input and its payload. The input's `page` method runs a [`Query`].
macro_rules! list {
    ($input:ident { $($fields:tt)* } => $page:ident { $plural:ident: $item:ty }) => {
        super::input!($input {
            $($fields)*
            /// ISO time, inclusive.
            since: Option<crate::field::Time>,
            /// ISO time, exclusive.
            until: Option<crate::field::Time>,
            /// The most to return; 50 by default.
            limit: Option<crate::field::Number<1, 200>>,
            /// The `next_cursor` of the page before.
            cursor: Option<crate::field::Cursor>,
        });

        #[toolyard_sdk::data]
        pub struct $page {
            /// Newest first.
            $plural: Vec<$item>,
            /// Null on the last page.
            next_cursor: Option<String>,
        }

        impl $input {
            fn page(&self, query: super::page::Query) -> toolyard_sdk::Result<$page> {
                let size = self.limit.as_deref().copied().unwrap_or(super::page::DEFAULT_SIZE) as usize;
                let end = self.until.as_deref().into_iter().chain(self.cursor.as_deref()).min();
                let query = query.and("created_at >=", self.since.as_deref()).and("created_at <", end);
                let select = |most| query.all::<$item>(&format!("ORDER BY created_at DESC LIMIT {most}"));
                let toolyard_sdk::sql::Page { rows: $plural, has_more } =
                    toolyard_sdk::sql::page(size, select, toolyard_sdk::ToolOutput::size_of)?;
                let next_cursor = $plural.last().filter(|_| has_more).map(|last| last.created_at.0.to_string());
                Ok($page { $plural, next_cursor })
            }
        }
    };
}
pub(super) use list;
